#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "distributed/wire.h"

namespace foothill::distributed {

/// Messages of any length between the ranks, whatever their programs are doing. Thread safe.
class Mailbox {
 public:
  /// Gets a peer's messages in order, on that peer's thread, and nothing once the connection ends.
  using Handler = std::function<void(int peer, std::optional<std::string_view> message)>;

  /// A message on its way, which must be kept until `flush` has returned or the wire is cut.
  struct Letter {
    std::string bytes;
    std::vector<Wire::Ticket> tickets;
  };
  using Letters = std::list<Letter>;

  /// The destructor waits for the wire to be cut.
  Mailbox(Wire& wire, Handler handler);

  // Neither of these minds a peer that has gone. The handler hears of that.
  void post(int peer, std::string_view message, Letters& letters);
  void flush(const Letters& letters, Timeout timeout);

 private:
  void listen(int peer);

  Wire& wire_;
  Handler handler_;
  std::mutex posting_;
  std::vector<std::jthread> listeners_;
};

}  // namespace foothill::distributed

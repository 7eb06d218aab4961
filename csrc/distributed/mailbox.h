#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "distributed/transport.h"

namespace foothill::distributed {

/// Sends and receives control messages of any length, on threads of its own. Thread safe.
class Mailbox {
 public:
  /// Gets a peer's messages in order, on that peer's thread, and nothing once the connection ends.
  using Handler = std::function<void(int peer, std::optional<std::string_view> message)>;

  /// A message on its way, which must be kept until `flush` has returned or the transport is
  /// closed.
  struct OutgoingMessage {
    std::string bytes;
    std::vector<Transport::Handle> handles;
  };
  using Outbox = std::list<OutgoingMessage>;

  /// The destructor waits for the transport to be closed.
  Mailbox(Transport& transport, Handler handler);

  // Neither of these throws if a peer has disconnected. The handler is told instead.
  void post(int peer, std::string_view message, Outbox& outbox);
  void flush(const Outbox& outbox, Timeout timeout);

 private:
  void listen(int peer);

  Transport& transport_;
  Handler handler_;
  std::mutex posting_;
  std::vector<std::jthread> listeners_;
};

}  // namespace foothill::distributed

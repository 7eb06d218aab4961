#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "distributed/agreement.h"
#include "distributed/lane.h"
#include "distributed/mailbox.h"
#include "distributed/plan.h"

namespace foothill::distributed {

/// One rank's end of a group. It carries plans out in the background. Thread safe.
///
/// Note [Agreement]
/// Before a byte moves, each rank sends its call to the others that take part, and compares all of
/// them. If they differ, that call fails everywhere and the group goes on. If a rank is missing, or
/// a connection ends, the ranks are no longer in step: the first to notice tells the others why,
/// and cuts its wire, after which every call fails with that reason.
///
/// Its threads never take the GIL or the runtime's lock.
class Communicator {
 public:
  struct Errand {
    std::shared_ptr<const Plan> plan;
    /// What must be over before it starts.
    std::vector<std::shared_ptr<const Completion>> after;
    std::shared_ptr<Completion> completion;
  };

  static std::shared_ptr<Communicator> open(Group group, c10::intrusive_ptr<c10d::Backend> gloo);
  /// Those that this process has opened and still holds. None in a forked child.
  static std::vector<std::shared_ptr<Communicator>> all();

  Communicator(Group group, c10::intrusive_ptr<c10d::Backend> gloo);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  const Group& group() const { return group_; }

  Slot post(Errand errand);
  std::int64_t collectives_posted();
  /// The ranks whose call for the slot has not come yet.
  std::vector<int> missing(Slot slot);

  /// Gives the peers the reason why a call never reached them, in case they come to miss it.
  void excuse(const std::string& reason);
  /// Leaves a note for a peer, which lapses once that peer makes its call for the slot.
  void leave_note(Slot slot, int peer, const std::string& note);
  std::vector<std::string> take_notes();

  /// Fails the group on every rank, after the notes that have been left so far.
  void give_up(const std::string& reason);
  /// Fails whatever is pending, and ends the threads and the connections.
  void close();

 private:
  enum class Subject : std::uint8_t { kCall, kExcuse, kNote, kFailure };

  /// What has come from one peer in one role.
  struct Inbox {
    std::deque<Call> calls;
    std::int64_t received = 0;
  };

  struct Peer {
    std::map<Role, Inbox> inboxes;
    bool is_gone = false;
    std::string excuse;
    /// The excuse holds until the peer has sent more collectives than this.
    std::int64_t excused_at = 0;
  };

  struct Note {
    /// This rank's own.
    Slot slot;
    std::string text;
  };

  void run(Slot slot, const Errand& errand);
  Calls meet(Slot slot, const Plan& plan, Mailbox::Letters& letters);
  void direct_to_sender(Slot slot, const Errand& errand);
  std::string broken_transfer(Slot slot, const Calls& calls, const std::exception& error);
  /// Returns the group's first failure, once the wire is cut.
  std::string fail(const std::string& reason);
  void on_message(int peer, std::optional<std::string_view> message);
  void tell(std::vector<int> peers, std::string message);
  std::vector<int> peers_in(Channel channel) const;

  // The caller of these holds `mutex_`.
  Slot enqueue(Errand errand);
  std::vector<int> absent(Slot slot);
  std::vector<int> gone_among(std::vector<int> ranks) const;
  std::string absence(Slot slot, const Plan& plan);

  const Group group_;
  Wire wire_;
  std::once_flag failed_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Peer> peers_;
  std::map<Channel, std::int64_t> posted_;
  std::vector<Note> notes_;
  std::optional<std::string> failure_;
  std::map<Channel, Lane> lanes_;
  /// Sends what the program's thread must not wait for.
  std::unique_ptr<Lane> courier_;

  /// Last, since its threads use all the rest.
  Mailbox mailbox_;
};

}  // namespace foothill::distributed

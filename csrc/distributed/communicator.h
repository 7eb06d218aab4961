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
#include "distributed/mailbox.h"
#include "distributed/schedule.h"
#include "distributed/worker_thread.h"

namespace foothill::distributed {

/// One rank's end of a group. It executes schedules in the background. Thread safe.
///
/// Note [Agreement]
/// Before a byte moves, each rank sends its call's fingerprint to the others that take part, and
/// compares all of them. If they differ, that call fails everywhere and the group goes on. If a
/// rank is missing, or a connection ends, the ranks are no longer in step: the first to notice
/// tells the others why, and disconnects, after which every call fails with that reason.
///
/// Its threads never take the GIL or the runtime's lock.
class Communicator {
 public:
  struct QueuedCall {
    std::shared_ptr<const Schedule> schedule;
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

  /// See Note [A standing rank].
  bool stands_for_all() const { return transport_.size() < group_.size(); }

  Slot post(QueuedCall queued);
  std::int64_t collectives_posted();
  /// The ranks whose call for the slot has not come yet.
  std::vector<int> missing(Slot slot);

  /// Tells the peers why this rank refused a call, so that their timeout can say so.
  void announce_refusal(const std::string& reason);
  /// Sends a peer a deadlock probe, which it drops once it makes its call for the slot.
  void send_probe(Slot slot, int peer, const std::string& probe_text);
  bool has_probes();
  std::vector<std::string> take_probes();

  /// Fails the group on every rank, after the probes that have been sent so far.
  void fail_everywhere(const std::string& reason);
  /// Fails whatever is pending, and ends the threads and the connections.
  void close();

 private:
  enum class MessageKind : std::uint8_t { kCall, kRefusal, kProbe, kFailure };

  /// What has come from one peer in one role.
  struct Inbox {
    std::deque<Fingerprint> calls;
    std::int64_t received = 0;
  };

  struct Peer {
    std::map<Role, Inbox> inboxes;
    bool is_gone = false;
    std::string refusal;
    /// The refusal is shown until the peer has sent more collectives than this.
    std::int64_t refused_at = 0;
  };

  struct ReceivedProbe {
    /// This rank's call that the sender is waiting for.
    Slot slot;
    std::string text;
  };

  void run(Slot slot, const QueuedCall& queued);
  Fingerprints exchange_fingerprints(Slot slot, const QueuedCall& queued, Mailbox::Outbox& outbox);
  void direct_to_sender(Slot slot, const QueuedCall& queued);
  std::string describe_broken_transfer(Slot slot, const Fingerprints& calls,
                                       const std::exception& error);
  /// Returns the group's first failure, once the transport is closed.
  std::string fail(const std::string& reason);
  void on_message(int peer, std::optional<std::string_view> message);
  void send_control_message(std::vector<int> peers, std::string message);
  std::vector<int> peers_in(Channel channel) const;

  // The caller of these holds `mutex_`.
  Slot enqueue(QueuedCall queued);
  std::vector<int> absent(Slot slot);
  std::vector<int> gone_among(std::vector<int> ranks) const;
  std::string describe_absence(Slot slot, const Schedule& schedule);

  const Group group_;
  Transport transport_;
  std::once_flag failed_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Peer> peers_;
  std::map<Channel, std::int64_t> posted_;
  std::vector<ReceivedProbe> probes_;
  std::optional<std::string> failure_;
  std::map<Channel, WorkerThread> workers_;
  /// Sends control messages, so that the program's thread does not block on them.
  std::unique_ptr<WorkerThread> control_thread_;

  /// Last, since its threads use all the rest.
  Mailbox mailbox_;
};

}  // namespace foothill::distributed

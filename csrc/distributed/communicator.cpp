#include "distributed/communicator.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "distributed/dry_payload.h"
#include "distributed/message.h"
#include "distributed/small_reduction.h"
#include "distributed/standing_rank.h"
#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::distributed {
namespace {

/// How long a failing or closing rank waits for a peer to receive, or to send, the reason.
constexpr Timeout kFailureGracePeriod = std::chrono::seconds(1);

/// Makes the group unusable. Its text is the complete error message.
struct GroupFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::vector<std::weak_ptr<Communicator>>& opened() {
  static auto& instance = runtime::immortal<std::vector<std::weak_ptr<Communicator>>>();
  return instance;
}

template <typename MessageKind>
Writer message_of_kind(MessageKind kind) {
  return Writer().number(static_cast<std::int64_t>(kind));
}

std::string timed_out(const Group& group, Slot slot, Timeout timeout) {
  return c10::str("foothill: ", describe(group, slot), " timed out after ",
                  std::chrono::duration<double>(timeout).count(), " s");
}

std::string late(const Group& group, Slot slot, std::span<const int> ranks, Timeout allowed) {
  return c10::str(group.names(ranks), " came more than ",
                  std::chrono::duration<double>(allowed).count(),
                  " s late. A card gives up by then, unless ",
                  slot.number == 0 ? "HCCL_CONNECT_TIMEOUT" : "HCCL_EXEC_TIMEOUT",
                  " is raised. The delay may be only that of a CPU.");
}

std::string unusable(const std::string& report) {
  return report + "The group cannot be used any more.";
}

}  // namespace

std::shared_ptr<Communicator> Communicator::open(Group group,
                                                 c10::intrusive_ptr<c10d::Backend> gloo) {
  // A forked child shares the parent's sockets and has none of its threads, so it must not close.
  const auto close_unless_forked = [](Communicator* communicator) {
    const std::unique_ptr<Communicator> owned(runtime::in_bad_fork() ? nullptr : communicator);
  };
  std::shared_ptr<Communicator> communicator(
      std::make_unique<Communicator>(std::move(group), std::move(gloo)).release(),
      close_unless_forked);
  const runtime::Lock lock;
  std::erase_if(opened(), [](const auto& each) { return each.expired(); });
  opened().push_back(communicator);
  return communicator;
}

std::vector<std::shared_ptr<Communicator>> Communicator::all() {
  std::vector<std::shared_ptr<Communicator>> alive;
  const runtime::Lock lock;
  for (const std::weak_ptr<Communicator>& each : opened()) {
    if (auto communicator = runtime::in_bad_fork() ? nullptr : each.lock()) {
      alive.push_back(std::move(communicator));
    }
  }
  return alive;
}

Communicator::Communicator(Group group, c10::intrusive_ptr<c10d::Backend> gloo)
    : group_(std::move(group)),
      transport_(std::move(gloo)),
      peers_(group_.size()),
      control_thread_(std::make_unique<WorkerThread>()),
      mailbox_(transport_, [this](int peer, auto message) { on_message(peer, message); }) {}

Communicator::~Communicator() {
  close();
}

Slot Communicator::post(QueuedCall queued) {
  const std::scoped_lock lock(mutex_);
  return enqueue(std::move(queued));
}

std::int64_t Communicator::collectives_posted() {
  const std::scoped_lock lock(mutex_);
  return posted_[{}];
}

Slot Communicator::enqueue(QueuedCall queued) {
  const Channel channel = queued.schedule->channel;
  const Slot slot{.channel = channel, .number = posted_[channel]++};
  std::erase_if(probes_, [&](const ReceivedProbe& probe) {
    return probe.slot.channel == channel && probe.slot.number <= slot.number;
  });
  if (failure_ && !workers_.contains(channel)) {
    queued.completion->finish(failure_);
  } else {
    workers_[channel].push([this, slot, queued = std::move(queued)] { run(slot, queued); });
  }
  return slot;
}

void Communicator::run(Slot slot, const QueuedCall& queued) {
  const Schedule& schedule = *queued.schedule;
  Mailbox::Outbox outbox;
  Fingerprints calls;
  const auto check_usable = [this] {
    const std::scoped_lock lock(mutex_);
    if (failure_) {
      throw GroupFailure(*failure_);
    }
  };
  std::optional<std::string> failure;
  try {
    for (const auto& earlier : queued.after) {
      while (!earlier->wait_for(kPollInterval)) {
        check_usable();
      }
    }
    check_usable();
    if (stands_for_all()) {
      queued.completion->finish(standing_rank::execute(schedule, group_));
      return;
    }
    if (slot.channel.role == Role::kReceiveFromAny) {
      direct_to_sender(slot, queued);
      return;
    }
    calls = exchange_fingerprints(slot, queued, outbox);
    mailbox_.flush(outbox, schedule.timeout);
    failure = disagreement(group_, slot, calls);
    if (!failure) {
      if (std::optional<std::string> error = shared_card(group_, calls)) {
        queued.completion->add_notice({.is_refusal = true,
                                       .op = schedule.name,
                                       .site = schedule.site,
                                       .text = std::move(*error)});
      }
      if (!small_reduction::execute(schedule, calls)) {
        dry_payload::execute(schedule, calls, transport_);
      }
      queued.completion->source = slot.channel.peer;
    }
  } catch (const GroupFailure& group_failure) {
    failure = fail(group_failure.what());
  } catch (const std::exception& error) {
    failure = fail(describe_broken_transfer(slot, calls, error));
  }
  queued.completion->finish(std::move(failure));
}

Fingerprints Communicator::exchange_fingerprints(Slot slot, const QueuedCall& queued,
                                                 Mailbox::Outbox& outbox) {
  const Schedule& schedule = *queued.schedule;
  const std::vector<int> peers = peers_in(slot.channel);
  Fingerprints calls = {{group_.rank, schedule.fingerprint()}};
  calls[group_.rank].dry_verdict = dry_payload::verdict_on(schedule);
  calls[group_.rank].machine = group_.machine;
  calls[group_.rank].payload = small_reduction::payload_of(schedule);
  Writer message = message_of_kind(MessageKind::kCall);
  message.number(static_cast<std::int64_t>(slot.channel.role)).text(calls[group_.rank].encode());
  for (const int peer : peers) {
    mailbox_.post(peer, message.bytes(), outbox);
  }
  std::unique_lock lock(mutex_);
  const auto is_over = [&] {
    const std::vector<int> awaited = absent(slot);
    return failure_ || awaited.empty() || !gone_among(awaited).empty();
  };
  const Timeout allowed =
      slot.number == 0 ? schedule.hccl_timeouts.connect : schedule.hccl_timeouts.execute;
  if (!changed_.wait_for(lock, std::min(allowed, schedule.timeout), is_over) &&
      allowed < schedule.timeout) {
    queued.completion->add_notice({.is_refusal = false,
                                   .op = schedule.name,
                                   .site = schedule.site,
                                   .text = late(group_, slot, absent(slot), allowed)});
    changed_.wait_for(lock, schedule.timeout - allowed, is_over);
  }
  if (!absent(slot).empty()) {
    throw GroupFailure(describe_absence(slot, schedule));
  }
  for (const int peer : peers) {
    std::deque<Fingerprint>& waiting = peers_[peer].inboxes[counterpart(slot.channel.role)].calls;
    calls[peer] = std::move(waiting.front());
    waiting.pop_front();
  }
  return calls;
}

void Communicator::direct_to_sender(Slot slot, const QueuedCall& queued) {
  const std::vector<int> others = peers_in({});
  const auto has_unclaimed_send = [this](int peer) {
    return peers_[peer].inboxes[Role::kSend].received > posted_[{Role::kReceive, peer}];
  };
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, queued.schedule->timeout, [&] {
    return failure_ || std::ranges::any_of(others, has_unclaimed_send) ||
           gone_among(others) == others;
  });
  const auto sender = std::ranges::find_if(others, has_unclaimed_send);
  if (sender == others.end()) {
    throw GroupFailure(
        unusable(c10::str("foothill: nobody sent ", describe(group_, slot), '\n',
                          table(group_, {{group_.rank, queued.schedule->fingerprint()}}))));
  }
  auto directed = std::make_shared<Schedule>(*queued.schedule);
  directed->channel = {.role = Role::kReceive, .peer = *sender};
  directed->receives.front().peer = *sender;
  enqueue({.schedule = std::move(directed), .after = {}, .completion = queued.completion});
}

std::vector<int> Communicator::peers_in(Channel channel) const {
  std::vector<int> peers;
  for (int rank = 0; rank < group_.size() && !stands_for_all(); ++rank) {
    if (rank != group_.rank && (channel.role == Role::kCollective || rank == channel.peer)) {
      peers.push_back(rank);
    }
  }
  return peers;
}

std::vector<int> Communicator::missing(Slot slot) {
  const std::scoped_lock lock(mutex_);
  return absent(slot);
}

std::vector<int> Communicator::absent(Slot slot) {
  std::vector<int> peers = peers_in(slot.channel);
  std::erase_if(peers, [&](int peer) {
    return peers_[peer].inboxes[counterpart(slot.channel.role)].received > slot.number;
  });
  return peers;
}

std::vector<int> Communicator::gone_among(std::vector<int> ranks) const {
  std::erase_if(ranks, [this](int rank) { return !peers_[rank].is_gone; });
  return ranks;
}

std::string Communicator::describe_absence(Slot slot, const Schedule& schedule) {
  Fingerprints calls = {{group_.rank, schedule.fingerprint()}};
  std::map<int, std::string> remarks;
  for (const int rank : peers_in(slot.channel)) {
    Peer& peer = peers_[rank];
    const std::deque<Fingerprint>& waiting = peer.inboxes[counterpart(slot.channel.role)].calls;
    if (!waiting.empty()) {
      calls[rank] = waiting.front();
      continue;
    }
    remarks[rank] = peer.is_gone ? "has died, exited or destroyed the group" : "has not arrived";
    if (!peer.refusal.empty() && peer.refused_at == peer.inboxes[Role::kCollective].received) {
      remarks[rank] += ", after its " + peer.refusal;
    }
  }
  const std::vector<int> gone = gone_among(absent(slot));
  const std::string headline = gone.empty() ? c10::str(timed_out(group_, slot, schedule.timeout),
                                                       ", without ", group_.names(absent(slot)))
                                            : c10::str("foothill: ", group_.names(gone),
                                                       " left before ", describe(group_, slot));
  return unusable(c10::str(headline, '\n', table(group_, calls, remarks)));
}

std::string Communicator::describe_broken_transfer(Slot slot, const Fingerprints& calls,
                                                   const std::exception& error) {
  const std::vector<int> peers = peers_in(slot.channel);
  std::unique_lock lock(mutex_);
  // gloo's error names an address and no rank. The mailbox will soon report the rank, or its
  // reason.
  changed_.wait_for(lock, kFailureGracePeriod,
                    [&] { return failure_ || !gone_among(peers).empty(); });
  const std::vector<int> gone = gone_among(peers);
  return unusable(
      c10::str("foothill: ", describe(group_, slot), " broke off on ", group_.name_of(group_.rank),
               gone.empty() ? "" : ", which lost its connection to " + group_.names(gone), '\n',
               table(group_, calls), message_of(error), '\n'));
}

std::string Communicator::fail(const std::string& reason) {
  std::call_once(failed_, [&] {
    // Each rank passes the reason on, so that nobody sees a connection end before it knows why.
    Mailbox::Outbox outbox;
    for (const int peer : peers_in({})) {
      mailbox_.post(peer, message_of_kind(MessageKind::kFailure).text(reason).bytes(), outbox);
    }
    mailbox_.flush(outbox, kFailureGracePeriod);
    transport_.disconnect();
    const std::scoped_lock lock(mutex_);
    failure_ = reason;
    changed_.notify_all();
  });
  const std::scoped_lock lock(mutex_);
  return failure_.value_or(reason);
}

void Communicator::on_message(int peer, std::optional<std::string_view> message) {
  std::unique_lock lock(mutex_);
  Peer& sender = peers_[peer];
  if (!message) {
    sender.is_gone = true;
    changed_.notify_all();
    return;
  }
  Reader reader(*message);
  switch (static_cast<MessageKind>(reader.number())) {
    case MessageKind::kCall: {
      Inbox& inbox = sender.inboxes[static_cast<Role>(reader.number())];
      inbox.calls.push_back(Fingerprint::decode(reader.text()));
      ++inbox.received;
      lock.unlock();
      changed_.notify_all();
      break;
    }
    case MessageKind::kRefusal:
      sender.refused_at = reader.number();
      sender.refusal = reader.text();
      break;
    case MessageKind::kProbe: {
      const Role role = counterpart(static_cast<Role>(reader.number()));
      const Slot slot{.channel = {.role = role, .peer = role == Role::kCollective ? -1 : peer},
                      .number = reader.number()};
      if (posted_[slot.channel] <= slot.number) {
        probes_.push_back({.slot = slot, .text = reader.text()});
      }
      break;
    }
    case MessageKind::kFailure:
      lock.unlock();
      fail(reader.text());
      break;
  }
}

void Communicator::send_control_message(std::vector<int> peers, std::string message) {
  const std::scoped_lock lock(mutex_);
  if (control_thread_) {
    control_thread_->push([this, peers = std::move(peers), message = std::move(message)] {
      Mailbox::Outbox outbox;
      for (const int peer : peers) {
        mailbox_.post(peer, message, outbox);
      }
      mailbox_.flush(outbox, kForever);
    });
  }
}

void Communicator::announce_refusal(const std::string& reason) {
  send_control_message(
      peers_in({}),
      message_of_kind(MessageKind::kRefusal).number(collectives_posted()).text(reason).bytes());
}

void Communicator::send_probe(Slot slot, int peer, const std::string& probe_text) {
  Writer message = message_of_kind(MessageKind::kProbe);
  message.number(static_cast<std::int64_t>(slot.channel.role)).number(slot.number).text(probe_text);
  send_control_message({peer}, message.bytes());
}

bool Communicator::has_probes() {
  const std::scoped_lock lock(mutex_);
  return !probes_.empty();
}

std::vector<std::string> Communicator::take_probes() {
  std::vector<std::string> texts;
  const std::scoped_lock lock(mutex_);
  for (ReceivedProbe& probe : std::exchange(probes_, {})) {
    texts.push_back(std::move(probe.text));
  }
  return texts;
}

void Communicator::fail_everywhere(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (control_thread_) {
    control_thread_->push([this, reason] { fail(unusable(reason)); });
  }
}

void Communicator::close() {
  std::unique_lock lock(mutex_);
  const std::unique_ptr<WorkerThread> control_thread = std::move(control_thread_);
  lock.unlock();
  if (!control_thread) {
    return;
  }
  const auto delivered = std::make_shared<Completion>(1);
  control_thread->push([delivered] { delivered->finish(std::nullopt); });
  delivered->wait_for(kFailureGracePeriod);
  // The peers are not told: those that have no more need of this rank can go on without it.
  std::call_once(failed_, [this] {
    transport_.disconnect();
    const std::scoped_lock held(mutex_);
    failure_ =
        c10::str("foothill: hccl group ", group_.name, " was destroyed before this call ended.");
    changed_.notify_all();
  });
  lock.lock();
  const std::map<Channel, WorkerThread> workers = std::exchange(workers_, {});
  lock.unlock();
}

}  // namespace foothill::distributed

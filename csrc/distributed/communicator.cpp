#include "distributed/communicator.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "distributed/message.h"
#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::distributed {
namespace {

/// How long a failing or closing rank waits for a peer to take, or to give, the reason.
constexpr Timeout kLastWords = std::chrono::seconds(1);

/// Its text is a whole report.
struct Broken : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::vector<std::weak_ptr<Communicator>>& opened() {
  static auto& instance = runtime::immortal<std::vector<std::weak_ptr<Communicator>>>();
  return instance;
}

template <typename Subject>
Writer message_on(Subject subject) {
  return Writer().number(static_cast<std::int64_t>(subject));
}

std::string timed_out(const Group& group, Slot slot, Timeout timeout) {
  return c10::str("foothill: ", describe(group, slot), " timed out after ",
                  std::chrono::duration<double>(timeout).count(), " s");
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
      wire_(std::move(gloo)),
      peers_(group_.size()),
      courier_(std::make_unique<Lane>()),
      mailbox_(wire_, [this](int peer, auto message) { on_message(peer, message); }) {}

Communicator::~Communicator() {
  close();
}

Slot Communicator::post(Errand errand) {
  const std::scoped_lock lock(mutex_);
  return enqueue(std::move(errand));
}

std::int64_t Communicator::collectives_posted() {
  const std::scoped_lock lock(mutex_);
  return posted_[{}];
}

Slot Communicator::enqueue(Errand errand) {
  const Channel channel = errand.plan->channel;
  const Slot slot{.channel = channel, .number = posted_[channel]++};
  std::erase_if(notes_, [&](const Note& note) {
    return note.slot.channel == channel && note.slot.number <= slot.number;
  });
  if (failure_ && !lanes_.contains(channel)) {
    errand.completion->finish(failure_);
  } else {
    lanes_[channel].push([this, slot, errand = std::move(errand)] { run(slot, errand); });
  }
  return slot;
}

void Communicator::run(Slot slot, const Errand& errand) {
  const Plan& plan = *errand.plan;
  Mailbox::Letters letters;
  Calls calls;
  const auto check_usable = [this] {
    const std::scoped_lock lock(mutex_);
    if (failure_) {
      throw Broken(*failure_);
    }
  };
  std::optional<std::string> failure;
  try {
    for (const auto& earlier : errand.after) {
      while (!earlier->wait_for(kGlance)) {
        check_usable();
      }
    }
    check_usable();
    if (slot.channel.role == Role::kReceiveFromAny) {
      direct_to_sender(slot, errand);
      return;
    }
    calls = meet(slot, plan, letters);
    mailbox_.flush(letters, plan.timeout);
    failure = disagreement(group_, slot, calls);
    if (!failure) {
      plan.carry_out(wire_);
      errand.completion->source = slot.channel.peer;
    }
  } catch (const Broken& broken) {
    failure = fail(broken.what());
  } catch (const std::exception& error) {
    failure = fail(broken_transfer(slot, calls, error));
  }
  errand.completion->finish(std::move(failure));
}

Calls Communicator::meet(Slot slot, const Plan& plan, Mailbox::Letters& letters) {
  const std::vector<int> peers = peers_in(slot.channel);
  Calls calls = {{group_.rank, plan.call()}};
  Writer message = message_on(Subject::kCall);
  message.number(static_cast<std::int64_t>(slot.channel.role)).text(calls[group_.rank].encode());
  for (const int peer : peers) {
    mailbox_.post(peer, message.bytes(), letters);
  }
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, plan.timeout, [&] {
    const std::vector<int> awaited = absent(slot);
    return failure_ || awaited.empty() || !gone_among(awaited).empty();
  });
  if (!absent(slot).empty()) {
    throw Broken(absence(slot, plan));
  }
  for (const int peer : peers) {
    std::deque<Call>& waiting = peers_[peer].inboxes[counterpart(slot.channel.role)].calls;
    calls[peer] = std::move(waiting.front());
    waiting.pop_front();
  }
  return calls;
}

void Communicator::direct_to_sender(Slot slot, const Errand& errand) {
  const std::vector<int> others = peers_in({});
  const auto has_unclaimed_send = [this](int peer) {
    return peers_[peer].inboxes[Role::kSend].received > posted_[{Role::kReceive, peer}];
  };
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, errand.plan->timeout, [&] {
    return failure_ || std::ranges::any_of(others, has_unclaimed_send) ||
           gone_among(others) == others;
  });
  const auto sender = std::ranges::find_if(others, has_unclaimed_send);
  if (sender == others.end()) {
    throw Broken(unusable(c10::str("foothill: nobody sent ", describe(group_, slot), '\n',
                                   table(group_, {{group_.rank, errand.plan->call()}}))));
  }
  auto directed = std::make_shared<Plan>(*errand.plan);
  directed->channel = {.role = Role::kReceive, .peer = *sender};
  directed->receives.front().peer = *sender;
  enqueue({.plan = std::move(directed), .after = {}, .completion = errand.completion});
}

std::vector<int> Communicator::peers_in(Channel channel) const {
  std::vector<int> peers;
  for (int rank = 0; rank < group_.size(); ++rank) {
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

std::string Communicator::absence(Slot slot, const Plan& plan) {
  Calls calls = {{group_.rank, plan.call()}};
  std::map<int, std::string> remarks;
  for (const int rank : peers_in(slot.channel)) {
    Peer& peer = peers_[rank];
    const std::deque<Call>& waiting = peer.inboxes[counterpart(slot.channel.role)].calls;
    if (!waiting.empty()) {
      calls[rank] = waiting.front();
      continue;
    }
    remarks[rank] = peer.is_gone ? "has died, exited or destroyed the group" : "has not arrived";
    if (!peer.excuse.empty() && peer.excused_at == peer.inboxes[Role::kCollective].received) {
      remarks[rank] += ", after its " + peer.excuse;
    }
  }
  const std::vector<int> gone = gone_among(absent(slot));
  const std::string headline = gone.empty() ? c10::str(timed_out(group_, slot, plan.timeout),
                                                       ", without ", group_.names(absent(slot)))
                                            : c10::str("foothill: ", group_.names(gone),
                                                       " left before ", describe(group_, slot));
  return unusable(c10::str(headline, '\n', table(group_, calls, remarks)));
}

std::string Communicator::broken_transfer(Slot slot, const Calls& calls,
                                          const std::exception& error) {
  const std::vector<int> peers = peers_in(slot.channel);
  std::unique_lock lock(mutex_);
  // gloo knows only an address. The mailbox is about to learn whose it was, or a peer's reason.
  changed_.wait_for(lock, kLastWords, [&] { return failure_ || !gone_among(peers).empty(); });
  const std::vector<int> gone = gone_among(peers);
  return unusable(
      c10::str("foothill: ", describe(group_, slot), " broke off on ", group_.name_of(group_.rank),
               gone.empty() ? "" : ", which lost its connection to " + group_.names(gone), '\n',
               table(group_, calls), message_of(error), '\n'));
}

std::string Communicator::fail(const std::string& reason) {
  std::call_once(failed_, [&] {
    // Each rank passes the reason on, so that nobody sees a connection end before it knows why.
    Mailbox::Letters letters;
    for (const int peer : peers_in({})) {
      mailbox_.post(peer, message_on(Subject::kFailure).text(reason).bytes(), letters);
    }
    mailbox_.flush(letters, kLastWords);
    wire_.cut();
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
  switch (static_cast<Subject>(reader.number())) {
    case Subject::kCall: {
      Inbox& inbox = sender.inboxes[static_cast<Role>(reader.number())];
      inbox.calls.push_back(Call::decode(reader.text()));
      ++inbox.received;
      lock.unlock();
      changed_.notify_all();
      break;
    }
    case Subject::kExcuse:
      sender.excused_at = reader.number();
      sender.excuse = reader.text();
      break;
    case Subject::kNote: {
      const Role role = counterpart(static_cast<Role>(reader.number()));
      const Slot slot{.channel = {.role = role, .peer = role == Role::kCollective ? -1 : peer},
                      .number = reader.number()};
      if (posted_[slot.channel] <= slot.number) {
        notes_.push_back({.slot = slot, .text = reader.text()});
      }
      break;
    }
    case Subject::kFailure:
      lock.unlock();
      fail(reader.text());
      break;
  }
}

void Communicator::tell(std::vector<int> peers, std::string message) {
  const std::scoped_lock lock(mutex_);
  if (courier_) {
    courier_->push([this, peers = std::move(peers), message = std::move(message)] {
      Mailbox::Letters letters;
      for (const int peer : peers) {
        mailbox_.post(peer, message, letters);
      }
      mailbox_.flush(letters, kForever);
    });
  }
}

void Communicator::excuse(const std::string& reason) {
  tell(peers_in({}),
       message_on(Subject::kExcuse).number(collectives_posted()).text(reason).bytes());
}

void Communicator::leave_note(Slot slot, int peer, const std::string& note) {
  Writer message = message_on(Subject::kNote);
  message.number(static_cast<std::int64_t>(slot.channel.role)).number(slot.number).text(note);
  tell({peer}, message.bytes());
}

std::vector<std::string> Communicator::take_notes() {
  std::vector<std::string> texts;
  const std::scoped_lock lock(mutex_);
  for (Note& note : std::exchange(notes_, {})) {
    texts.push_back(std::move(note.text));
  }
  return texts;
}

void Communicator::give_up(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (courier_) {
    courier_->push([this, reason] { fail(unusable(reason)); });
  }
}

void Communicator::close() {
  std::unique_lock lock(mutex_);
  const std::unique_ptr<Lane> courier = std::move(courier_);
  lock.unlock();
  if (!courier) {
    return;
  }
  const auto delivered = std::make_shared<Completion>(1);
  courier->push([delivered] { delivered->finish(std::nullopt); });
  delivered->wait_for(kLastWords);
  // The peers are not told: those that have no more need of this rank can go on without it.
  std::call_once(failed_, [this] {
    wire_.cut();
    const std::scoped_lock held(mutex_);
    failure_ =
        c10::str("foothill: hccl group ", group_.name, " was destroyed before this call ended.");
    changed_.notify_all();
  });
  lock.lock();
  const std::map<Channel, Lane> lanes = std::exchange(lanes_, {});
  lock.unlock();
}

}  // namespace foothill::distributed

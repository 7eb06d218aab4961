// How the backend starts and ends, and how a call becomes a Work.

#include "distributed/process_group.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "distributed/communicator.h"
#include "distributed/standing_rank.h"
#include "distributed/work.h"
#include "driver/visible_devices.h"
#include "runtime/base/context.h"
#include "runtime/base/interpreter.h"
#include "runtime/findings/limits.h"
#include "runtime/findings/places.h"
#include "runtime/streams/backlog.h"
#include "runtime/streams/stream.h"

namespace foothill::distributed {
namespace {

/// How long pending calls may take at exit: enough for slow peers, yet a crash ends the job soon.
constexpr Timeout kTimeoutAtExit = std::chrono::seconds(5);

Group group_of(int rank, int size, int machine, const ProcessGroupHCCL::Options& options) {
  const std::vector<std::uint64_t>& given = options.global_ranks_in_group;
  std::vector<int> members(given.begin(), given.end());
  if (std::ssize(members) != size) {
    members.resize(size);
    std::iota(members.begin(), members.end(), 0);
  }
  return {
      .name = options.group_id, .rank = rank, .members = std::move(members), .machine = machine};
}

void set_place(Schedule& schedule) {
  thread_local std::unordered_map<runtime::Site, std::pair<std::string, std::string>> texts;
  const runtime::Site site =
      runtime::interpreter().with_callers(runtime::interpreter().current_site());
  if (!texts.contains(site)) {
    texts[site] = {runtime::where(site), runtime::describe_callers(site, "    ")};
  }
  schedule.site = site;
  std::tie(schedule.place, schedule.callers) = texts[site];
}

/// The card's number in the machine, whichever cards the process sees.
int physical_id(c10::Device device) {
  const std::vector<int> ids =
      driver::visible_devices(driver::visible_devices_setting(), driver::kMaxDevices).ids;
  return device.has_index() && device.index() < std::ssize(ids) ? ids[device.index()] : -1;
}

/// gloo has no connection from a rank to itself, so such sends and receives become one copy.
void join_own_messages(std::vector<Request>& requests) {
  const auto is_own = [](const Request& request) {
    return request.schedule.channel.peer == request.rank;
  };
  const auto first = std::ranges::find_if(requests, is_own);
  if (first != requests.end()) {
    for (auto later = std::next(first); later != requests.end(); ++later) {
      if (is_own(*later)) {
        first->absorb(*later);
      }
    }
    requests.erase(std::remove_if(std::next(first), requests.end(), is_own), requests.end());
  }
}

}  // namespace

ProcessGroupHCCL::ProcessGroupHCCL(std::function<Connection()> connect,
                                   c10::intrusive_ptr<Options> options, int rank, int size,
                                   bool on_host)
    : torch_adapter::Backend(rank, size),
      connect_(std::move(connect)),
      options_(std::move(options)),
      hccl_timeouts_(HcclTimeouts::read(options_->hccl_config)),
      on_host_(on_host),
      communicator_(open_communicator()) {
  if (!on_host) {
    options_->timeout = hccl_timeouts_.for_watchdog(options_->timeout);
  }
  init();
}

void ProcessGroupHCCL::check_driver() {
  runtime::require_emulator("hccl");  // gloo must reach the device's memory.
  runtime::initialize();  // From now on, a forked child knows to leave the groups alone.
}

void ProcessGroupHCCL::close_all() {
  runtime::backlog::wait_for_jobs();
  const auto deadline = std::chrono::steady_clock::now() + kTimeoutAtExit;
  for (const std::shared_ptr<Communicator>& communicator : Communicator::all()) {
    const auto left = deadline - std::chrono::steady_clock::now();
    Operation::drain_and_close(*communicator, std::chrono::duration_cast<Timeout>(left));
  }
}

ProcessGroupHCCL::Handle ProcessGroupHCCL::issue(const char* name, c10d::OpType type,
                                                 Timeout timeout,
                                                 c10::function_ref<void(Request&)> build) {
  runtime::initialize();
  const std::shared_ptr<Communicator> group = communicator();
  std::vector<Request> requests;
  Request& request = requests.emplace_back(rank_, size_);
  request.on_host = on_host_;
  request.schedule.name = name;
  set_place(request.schedule);
  request.schedule.timeout = timeout_of_call(timeout);
  request.schedule.hccl_timeouts = hccl_timeouts_;
  try {
    if (const std::optional<std::string> mistake = mistake_in(options_->hccl_config)) {
      runtime::limits::refuse(name, *mistake);
    }
    runtime::interpreter().relay_warnings([&] { build(request); });
  } catch (const std::exception& error) {
    const std::string_view reason = message_of(error);
    group->announce_refusal(c10::str(request.schedule.fingerprint().name, " at ",
                                     request.schedule.place,
                                     " was refused: ", reason.substr(0, reason.find('\n'))));
    if (!batch_) {
      throw;
    }
    batch_->refusal = batch_->refusal ? batch_->refusal : std::current_exception();
    return {};
  }
  if (on_host_) {
    return standing_rank::execute_on_host(request, group->group(), type);
  }
  // For a barrier the vendor may guess a card from the rank.
  request.schedule.card = type == c10d::OpType::BARRIER ? -1 : physical_id(request.device);
  if (batch_) {
    batch_->requests.push_back(std::move(request));
    return {};
  }
  const c10::Stream stream = stream_for(request.device, request.schedule.channel.peer);
  c10::intrusive_ptr<Work> work = Work::launch(group, name, type, std::move(requests), stream);
  const std::scoped_lock lock(mutex_);
  if (extension_ > Timeout::zero() && !extended_call_) {
    extended_call_ = work;
  }
  return work;
}

void ProcessGroupHCCL::extend_timeout(Timeout extension) {
  const std::scoped_lock lock(mutex_);
  extension_ += extension;
}

Timeout ProcessGroupHCCL::timeout_of_call(Timeout asked) {
  c10::intrusive_ptr<Work> ended;  // Before the lock, since it holds tensors.
  const std::scoped_lock lock(mutex_);
  if (extended_call_ && extended_call_->has_ended()) {
    std::swap(ended, extended_call_);
    extension_ = {};
  }
  const Timeout timeout = asked == c10d::kUnsetTimeout ? options_->timeout : asked;
  return timeout > Timeout::zero() ? std::min(timeout, kForever) + extension_ : kForever;
}

void ProcessGroupHCCL::startCoalescing() {
  batch_.emplace();
}

ProcessGroupHCCL::Handle ProcessGroupHCCL::endCoalescing() {
  auto [requests, refusal] = std::exchange(batch_, std::nullopt).value_or(Batch());
  if (refusal) {
    std::rethrow_exception(refusal);
  }
  if (requests.empty()) {
    return {};
  }
  const c10::Device device = requests.front().device;
  bool has_collective = false;
  for (const Request& request : requests) {
    TORCH_CHECK(request.device == device, "Expecting same device across coalesced operations.");
    has_collective |= request.schedule.channel.role == Role::kCollective;
  }
  join_own_messages(requests);
  return Work::launch(communicator(),
                      has_collective ? "hccl::coalesced" : "hccl::batch_isend_irecv",
                      c10d::OpType::COALESCED, std::move(requests), stream_for(device, -1));
}

std::uint64_t ProcessGroupHCCL::getSequenceNumberForGroup() {
  return communicator()->collectives_posted();
}

void ProcessGroupHCCL::shutdown() {
  runtime::backlog::wait_for_jobs();
  if (const std::shared_ptr<Communicator> group = take_communicator()) {
    runtime::interpreter().relay_warnings([&] { Operation::drain_and_close(*group, kForever); });
  }
}

void ProcessGroupHCCL::abort() {
  if (const std::shared_ptr<Communicator> group = take_communicator()) {
    group->close();
  }
}

c10::Stream ProcessGroupHCCL::stream_for(c10::Device device, int peer) {
  const std::scoped_lock lock(mutex_);
  last_device_ = device;
  const std::pair key(device.index(), peer);
  if (!streams_.contains(key)) {
    streams_.emplace(key, runtime::stream_from_pool(device.index(), /*high_priority=*/false));
  }
  return streams_.at(key);
}

c10::StreamId ProcessGroupHCCL::stream_id(int peer) {
  const std::scoped_lock lock(mutex_);
  const auto found = streams_.find({runtime::current_device(), peer});
  return found == streams_.end() ? -1 : found->second.id();
}

void ProcessGroupHCCL::drop_connections() {
  abort();
  const std::scoped_lock lock(mutex_);
  must_reconnect_ = true;
}

std::shared_ptr<Communicator> ProcessGroupHCCL::open_communicator() {
  auto [gloo, machine] = connect_();
  return Communicator::open(group_of(rank_, size_, machine, *options_), std::move(gloo));
}

std::shared_ptr<Communicator> ProcessGroupHCCL::communicator() {
  std::unique_lock lock(mutex_);
  if (std::exchange(must_reconnect_, false)) {
    lock.unlock();  // Connecting takes the GIL.
    std::shared_ptr<Communicator> opened = open_communicator();
    lock.lock();
    communicator_ = std::move(opened);
  }
  TORCH_CHECK_WITH(DistBackendError, communicator_, "foothill: hccl group ", options_->group_id,
                   " has been destroyed.");
  return communicator_;
}

std::shared_ptr<Communicator> ProcessGroupHCCL::take_communicator() {
  if (runtime::in_bad_fork()) {
    return nullptr;
  }
  const std::scoped_lock lock(mutex_);
  must_reconnect_ = false;
  return std::exchange(communicator_, nullptr);
}

}  // namespace foothill::distributed

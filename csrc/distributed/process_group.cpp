// How the backend starts and ends, and how a call becomes a Work.

#include "distributed/process_group.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "distributed/communicator.h"
#include "distributed/standing_rank.h"
#include "distributed/work.h"
#include "runtime/base/context.h"
#include "runtime/base/interpreter.h"
#include "runtime/races/finding.h"
#include "runtime/streams/stream.h"

namespace foothill::distributed {
namespace {

/// How long pending calls may take at exit: enough for slow peers, yet a crash ends the job soon.
constexpr Timeout kTimeoutAtExit = std::chrono::seconds(5);

Group group_of(int rank, int size, const ProcessGroupHCCL::Options& options) {
  const std::vector<std::uint64_t>& given = options.global_ranks_in_group;
  std::vector<int> members(given.begin(), given.end());
  if (std::ssize(members) != size) {
    members.resize(size);
    std::iota(members.begin(), members.end(), 0);
  }
  return {.name = options.group_id, .rank = rank, .members = std::move(members)};
}

const std::string& calling_line() {
  thread_local std::unordered_map<runtime::Site, std::string> lines;
  const runtime::Site site = runtime::interpreter().current_site();
  const auto found = lines.find(site);
  return found != lines.end() ? found->second : lines[site] = runtime::races::where(site);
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

ProcessGroupHCCL::ProcessGroupHCCL(c10::intrusive_ptr<c10d::Backend> gloo,
                                   c10::intrusive_ptr<Options> options, int rank, int size,
                                   bool on_host)
    : torch_adapter::Backend(rank, size), options_(std::move(options)), on_host_(on_host) {
  Group group = group_of(rank, size, *options_);
  communicator_ = Communicator::open(std::move(group), std::move(gloo));
  init();
}

void ProcessGroupHCCL::check_driver() {
  runtime::require_emulator("hccl");  // gloo must reach the device's memory.
  runtime::initialize();  // From now on, a forked child knows to leave the groups alone.
}

void ProcessGroupHCCL::close_all() {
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
  request.schedule.place = calling_line();
  timeout = timeout == c10d::kUnsetTimeout ? options_->timeout : timeout;
  request.schedule.timeout = timeout > Timeout::zero() ? std::min(timeout, kForever) : kForever;
  try {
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
  if (batch_) {
    batch_->requests.push_back(std::move(request));
    return {};
  }
  const c10::Stream stream = stream_for(request.device, request.schedule.channel.peer);
  return Work::launch(group, name, type, std::move(requests), stream);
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

std::shared_ptr<Communicator> ProcessGroupHCCL::communicator() {
  const std::scoped_lock lock(mutex_);
  TORCH_CHECK_WITH(DistBackendError, communicator_, "foothill: hccl group ", options_->group_id,
                   " has been destroyed.");
  return communicator_;
}

std::shared_ptr<Communicator> ProcessGroupHCCL::take_communicator() {
  if (runtime::in_bad_fork()) {
    return nullptr;
  }
  const std::scoped_lock lock(mutex_);
  return std::exchange(communicator_, nullptr);
}

}  // namespace foothill::distributed

#include "driver/cann/session.h"

#include <unistd.h>

#include <thread>
#include <utility>

#include "chip/chips.h"
#include "driver/cann/releases.h"

namespace foothill::driver {

Session::Use::Use(Session& session, std::optional<int> device) : session_(session) {
  ++session.uses_;
  try {
    if (!session.is_open()) {
      throw DriverError("the cann driver is not running in this process");
    }
    session.enter(device.value_or(session.first_device_));
  } catch (...) {
    --session.uses_;
    throw;
  }
}

Session::Use::~Use() {
  --session_.uses_;
}

const Acl& Session::acl() {
  const std::scoped_lock lock(mutex_);
  return acl_ ? *acl_ : acl_.emplace();
}

void Session::open(int device) {
  const std::scoped_lock lock(mutex_);
  if (!must_finalize_) {
    must_finalize_ = acl().unless(Acl::kAlreadyInitialized, acl().init, nullptr);
  }
  first_device_ = device;
  owner_ = getpid();
  enter(device);
}

bool Session::is_open() const noexcept {
  return owner_ == getpid();
}

void Session::begin_closing() {
  owner_ = 0;
  while (uses_ > 0) {
    std::this_thread::yield();
  }
}

void Session::close() {
  const std::scoped_lock lock(mutex_);
  const Acl& call = acl();
  Releases resets;
  for (const auto& card : std::exchange(contexts_, {})) {
    resets.run([&call, device = card.first] { call(call.reset_device, device); });
  }
  Releases steps;
  steps.run([&resets] { resets.settle(); });
  if (std::exchange(must_finalize_, std::nullopt).value_or(false)) {
    steps.run([&call] { call(call.finalize); });
  }
  steps.settle();
}

std::map<int, void*> Session::contexts() {
  const std::scoped_lock lock(mutex_);
  std::map<int, void*> known = contexts_;
  std::erase_if(known, [](const auto& card) { return card.second == nullptr; });
  return known;
}

// aclrtSetDevice is counted, so it is called once for each card, to match the one reset. The
// context is set on every call, since another library on this thread may have changed it.
void Session::enter(int device) {
  const std::scoped_lock lock(mutex_);
  const Acl& call = acl();
  if (const auto found = contexts_.find(device); found != contexts_.end()) {
    if (found->second != nullptr) {
      call(call.set_context, found->second);
      return;
    }
    call(call.reset_device, device);
    contexts_.erase(found);
  }
  call(call.set_device, device);
  contexts_[device] = nullptr;
  // As the vendor does. Source: Ascend/pytorch, torch_npu/csrc/core/npu/sys_ctrl/npu_sys_ctrl.cpp.
  constexpr std::uint32_t kOpTimeoutSeconds = 547;
  const bool saturates = chip::find_chip(call.non_null(call.soc_name)).family->saturates;
  call.unless(Acl::kNotSupported, call.set_overflow_mode,
              saturates ? Acl::kSaturate : Acl::kInfAndNan);
  call.unless(Acl::kNotSupported, call.set_op_timeout, kOpTimeoutSeconds);
  void* context = nullptr;
  call(call.get_context, &context);
  contexts_[device] = context;
}

}  // namespace foothill::driver

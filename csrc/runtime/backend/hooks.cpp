// What PyTorch asks of an accelerator beside its guard: allocators, generators and start-up.

#include <ATen/Context.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>

#include "runtime/backend/install.h"
#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/memory/allocator.h"
#include "runtime/memory/lending.h"
#include "runtime/memory/pinned.h"
#include "runtime/numerics/generator.h"
#include "torch_adapter/autograd_fallback.h"

namespace foothill::runtime {
namespace {

class Hooks final : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return runtime_device_count() > 0; }
  void init() const override { initialize(); }
  bool hasPrimaryContext(c10::DeviceIndex /*device*/) const override { return is_initialized(); }

  c10::DeviceIndex deviceCount() const override {
    return static_cast<c10::DeviceIndex>(runtime_device_count());
  }

  c10::DeviceIndex getCurrentDevice() const override { return current_device(); }
  void setCurrentDevice(c10::DeviceIndex device) const override { set_device(device); }

  c10::DeviceIndex exchangeDevice(c10::DeviceIndex device) const override {
    const c10::DeviceIndex previous = current_device();
    set_device(device);
    return previous;
  }

  c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex device) const override {
    return exchangeDevice(device);
  }

  const at::Generator& getDefaultGenerator(c10::DeviceIndex device) const override {
    return default_generator(checked_device(device));
  }

  at::Generator getNewGenerator(c10::DeviceIndex device) const override {
    return make_generator(checked_device(device));
  }

  at::Device getDeviceFromPtr(void* data) const override { return {kNpu, device_of(data)}; }
  bool isPinnedPtr(const void* data) const override { return pinned_block(data) != nullptr; }
  at::Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator(); }

  void resizePrivateUse1Bytes(const c10::Storage& storage, std::size_t bytes) const override {
    resize_storage(*storage.unsafeGetStorageImpl(), bytes);
  }
};

}  // namespace

void install_hooks() {
  at::RegisterPrivateUse1HooksInterface(&immortal<Hooks>());
  c10::SetAllocator(kNpu, &allocator());
  torch_adapter::set_host_allocator(kNpu, pinned_allocator());
  install_lending_allocator();
  torch_adapter::ensure_autograd_fallback();
}

}  // namespace foothill::runtime

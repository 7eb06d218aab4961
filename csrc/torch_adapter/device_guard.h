#pragma once

// The interface of devices, streams and events. See Note [PyTorch versions].

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "torch_adapter/version.h"

namespace foothill::torch_adapter {

/// The guard of a device that has every dtype but the quantized ones.
struct DeviceGuardImpl : c10::impl::DeviceGuardImplInterface {
#if FOOTHILL_TORCH_SINCE(10)
  c10::DeviceCapability getDeviceCapability(c10::Device /*device*/) const override {
    c10::DeviceCapability capability;
    c10::DeviceCapability{}.forEachSupportedScalarType([&](c10::ScalarType type) {
      if (c10::isQIntType(type)) {
        capability.capability_data.capability_bits &= ~(1ULL << static_cast<unsigned>(type));
      }
    });
    return capability;
  }
#endif
#if !FOOTHILL_TORCH_SINCE(11)
  virtual void* getStreamNativeHandle(c10::Stream stream) const = 0;
#endif
#if !FOOTHILL_TORCH_SINCE(12)
  virtual bool isStreamCapturing(const c10::Stream& stream) const = 0;
#endif
};

}  // namespace foothill::torch_adapter

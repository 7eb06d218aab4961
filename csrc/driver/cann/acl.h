#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "driver/cann/library.h"

namespace foothill::driver {

/// The functions of the AscendCL runtime that the driver calls. An enum is an int here, and a
/// stream, an event or a context is a `void*`.
/// Source: hicann/runtime, include/external/acl/.
class Acl {
  Library lib_{{"libascendcl.so"}};

 public:
  static constexpr int kAlreadyInitialized = 100002;
  static constexpr int kNotSupported = 207000;
  static constexpr int kOutOfMemory = 207001;

  static constexpr int kCubeCores = 0;
  static constexpr int kVectorCores = 1;
  static constexpr int kL2Bytes = 2;
  static constexpr int kDeterministic = 0;
  static constexpr int kStrongConsistency = 2;
  static constexpr int kSaturate = 0;
  static constexpr int kInfAndNan = 1;
  static constexpr std::uint64_t kStopOnFailure = 1;
  static constexpr int kHighBandwidthMemory = 1;
  static constexpr int kHugePagesFirst = 0;
  static constexpr int kHostToDevice = 1;
  static constexpr int kDeviceToHost = 2;
  static constexpr int kDeviceToDevice = 3;
  static constexpr std::uint32_t kFastLaunchAndSync = 0x1U | 0x2U;
  static constexpr std::uint32_t kWaitableAndTimed = 0x1U | 0x8U;
  // The two are opposites.
  static constexpr int kStreamComplete = 0;
  static constexpr int kEventComplete = 1;

  /// Calls a function that returns a status, and throws unless that is success.
  template <typename Signature, typename... Args>
  void operator()(const Function<Signature>& function, Args... args) const {
    check(function.name, function.call(args...));
  }

  /// The same for a function that has one expected way to fail. False if it failed in that way.
  template <typename Signature, typename... Args>
  bool unless(int expected, const Function<Signature>& function, Args... args) const {
    const int status = function.call(args...);
    if (status == expected) {
      recent_error.call();  // Or its text would pile up in front of the next failure's.
    } else {
      check(function.name, status);
    }
    return status == 0;
  }

  /// Calls a function that returns a pointer, and throws if that is null.
  template <typename Signature, typename... Args>
  auto* non_null(const Function<Signature>& function, Args... args) const {
    auto* const result = function.call(args...);
    if (result == nullptr) {
      fail(function.name, "it returned null");
    }
    return result;
  }

  void check(std::string_view function, int status) const;

  /// Older releases of CANN lack it.
  std::optional<Function<int(std::int32_t, std::uint8_t*)>> device_uuid() const;

  /// Such as 90100000 for 9.1.0. It is 0 for a release that is too old to say.
  std::int32_t runtime_version() const;

  Function<const char*()> recent_error{lib_, "aclGetRecentErrMsg"};
  Function<int(const char*)> init{lib_, "aclInit"};
  Function<int()> finalize{lib_, "aclFinalize"};

  Function<int(std::uint32_t*)> device_count{lib_, "aclrtGetDeviceCount"};
  Function<const char*()> soc_name{lib_, "aclrtGetSocName"};
  Function<int(std::uint32_t, int, std::int64_t*)> capability{lib_, "aclGetDeviceCapability"};
  Function<int(std::int32_t*, std::int32_t, std::int32_t)> can_access_peer{
      lib_, "aclrtDeviceCanAccessPeer"};
  Function<int(std::int32_t)> set_device{lib_, "aclrtSetDevice"};
  Function<int(std::int32_t)> reset_device{lib_, "aclrtResetDevice"};
  Function<int(int)> set_overflow_mode{lib_, "aclrtSetDeviceSatMode"};
  Function<int(std::uint32_t)> set_op_timeout{lib_, "aclrtSetOpExecuteTimeOut"};
  Function<int()> synchronize_device{lib_, "aclrtSynchronizeDevice"};
  Function<int(void**)> get_context{lib_, "aclrtGetCurrentContext"};
  Function<int(void*)> set_context{lib_, "aclrtSetCurrentContext"};
  Function<int(int, std::int64_t)> set_process_option{lib_, "aclrtSetSysParamOpt"};
  Function<int(int, std::int64_t)> set_context_option{lib_, "aclrtCtxSetSysParamOpt"};

  Function<int(int, std::size_t*, std::size_t*)> memory_info{lib_, "aclrtGetMemInfo"};
  // Plain aclrtMalloc would add padding, which the caching allocator has added already.
  Function<int(void**, std::size_t, int)> malloc{lib_, "aclrtMallocAlign32"};
  Function<int(void*)> free{lib_, "aclrtFree"};
  Function<int(void**, std::size_t)> malloc_host{lib_, "aclrtMallocHost"};
  Function<int(void*)> free_host{lib_, "aclrtFreeHost"};
  Function<int(void*, std::size_t, const void*, std::size_t, int)> copy{lib_, "aclrtMemcpy"};
  Function<int(void*, std::size_t, const void*, std::size_t, int, void*)> copy_async{
      lib_, "aclrtMemcpyAsync"};

  Function<int(void**, std::uint32_t, std::uint32_t)> create_stream{lib_,
                                                                    "aclrtCreateStreamWithConfig"};
  Function<int(void*, std::uint64_t)> set_failure_mode{lib_, "aclrtSetStreamFailureMode"};
  Function<int(void*)> destroy_stream{lib_, "aclrtDestroyStream"};
  Function<int(void*, int*)> query_stream{lib_, "aclrtStreamQuery"};
  Function<int(void*)> synchronize_stream{lib_, "aclrtSynchronizeStream"};
  Function<int(void*, void*)> wait_for_event{lib_, "aclrtStreamWaitEvent"};

  Function<int(void**, std::uint32_t)> create_event{lib_, "aclrtCreateEventExWithFlag"};
  Function<int(void*)> destroy_event{lib_, "aclrtDestroyEvent"};
  Function<int(void*, void*)> record_event{lib_, "aclrtRecordEvent"};
  Function<int(void*, int*)> query_event{lib_, "aclrtQueryEventStatus"};
  Function<int(void*)> synchronize_event{lib_, "aclrtSynchronizeEvent"};
  Function<int(float*, void*, void*)> elapsed_time{lib_, "aclrtEventElapsedTime"};

 private:
  [[noreturn]] void fail(std::string_view function, std::string_view how) const;
};

}  // namespace foothill::driver

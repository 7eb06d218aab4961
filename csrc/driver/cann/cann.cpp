#include "driver/cann/cann.h"

#include <bit>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "driver/cann/aclnn.h"
#include "driver/cann/releases.h"
#include "driver/cann/session.h"

namespace foothill::driver {
namespace {

using Use = Session::Use;

/// A handle is CANN's own pointer, so that a program can pass it to other CANN libraries.
template <typename Handle>
void* raw(Handle handle) {
  return std::bit_cast<void*>(handle);
}

int code_of(CopyKind kind) {
  if (kind == CopyKind::kDeviceToDevice) {
    return Acl::kDeviceToDevice;
  }
  return kind == CopyKind::kHostToDevice ? Acl::kHostToDevice : Acl::kDeviceToHost;
}

class Cann final : public Driver {
 public:
  Cann() = default;
  Cann(const Cann&) = delete;
  Cann& operator=(const Cann&) = delete;
  ~Cann() override {
    Releases().run([this] { finalize(); });
  }

  std::optional<int> hal_device_count() override {
    try {
      // Unloaded again, so that a process which only asks keeps none of the vendor's state.
      const Library hal({"libascend_hal.so"});
      std::uint32_t count = 0;
      if (const int status = Function<int(std::uint32_t*)>(hal, "drvGetDevNum").call(&count)) {
        throw DriverError("call drvGetDevNum failed, error code is " + std::to_string(status));
      }
      return static_cast<int>(count);
    } catch (const MissingLibrary&) {
      return std::nullopt;
    }
  }

  DeviceCount runtime_device_count() override {
    std::uint32_t count = 0;
    call(&Acl::device_count, &count);
    return {.visible = static_cast<int>(count), .installed = std::nullopt};
  }

  bool host_addressable() override { return false; }
  void initialize(int device) override { session_.open(device); }

  void finalize() override {
    if (!session_.is_open()) {
      return;
    }
    Releases steps;
    steps.run([this] { releases_.settle(); });
    session_.begin_closing();
    // In the order that CANN asks for. Resetting a card frees its memory. Pinned memory is left to
    // the system, since a thread may be writing to it while the process exits.
    for (const auto& [device, context] : session_.contexts()) {
      steps.run([this, context] {
        call(&Acl::set_context, context);
        call(&Acl::synchronize_device);
      });
      destroy_all(events_, device, &Acl::destroy_event, steps);
      destroy_all(streams_, device, &Acl::destroy_stream, steps);
    }
    steps.run([this] { session_.close(); });
    steps.report();
  }

  Chip chip() override {
    const Use use(session_);
    const std::string name = acl().non_null(acl().soc_name);
    const auto capability = [this](int which) {
      std::int64_t value = 0;
      call(&Acl::capability, session_.first_device(), which, &value);
      return value;
    };
    Chip chip = chip::find_chip(name);
    chip.cube_cores = static_cast<int>(capability(Acl::kCubeCores));
    chip.vector_cores = static_cast<int>(capability(Acl::kVectorCores));
    chip.memory = memory_info(session_.first_device()).total;
    chip.l2_cache = static_cast<std::size_t>(capability(Acl::kL2Bytes));
    return chip;
  }

  /// Source: Ascend/pytorch, initDeviceProperty in torch_npu/csrc/npu/Module.cpp.
  Uuid uuid(int device) override {
    const Use use(session_);
    Uuid bytes{};
    const auto function = acl().device_uuid();
    return function && acl().unless(Acl::kNotSupported, *function, device, bytes.data()) ? bytes
                                                                                         : Uuid{};
  }

  bool can_access_peer(int device, int peer) override {
    const Use use(session_);
    std::int32_t answer = 0;
    call(&Acl::can_access_peer, &answer, device, peer);
    return answer != 0;
  }

  void set_deterministic_level(int level) override {
    const std::scoped_lock lock(launching_);
    const Use use(session_);
    apply_level(session_.first_device(), level);
  }

  MemoryInfo memory_info(int device) override {
    const Use use(session_, device);
    MemoryInfo info{};
    call(&Acl::memory_info, Acl::kHighBandwidthMemory, &info.free, &info.total);
    return info;
  }

  void* allocate(int device, std::size_t bytes) override {
    const Use use(session_, device);
    void* data = nullptr;
    const bool fits =
        acl().unless(Acl::kOutOfMemory, acl().malloc, &data, bytes, Acl::kHugePagesFirst);
    return fits ? data : nullptr;
  }

  void free(int device, void* data, std::size_t /*bytes*/) noexcept override {
    release([=, this] {
      const Use use(session_, device);
      call(&Acl::synchronize_device);  // aclrtFree waits for nothing.
      call(&Acl::free, data);
    });
  }

  void* allocate_pinned(std::size_t bytes) override {
    const Use use(session_);
    void* data = nullptr;
    if (!acl().unless(Acl::kOutOfMemory, acl().malloc_host, &data, bytes)) {
      return nullptr;
    }
    const std::scoped_lock lock(mutex_);
    pinned_[std::bit_cast<std::uintptr_t>(data)] = bytes;
    return data;
  }

  void free_pinned(void* data, std::size_t /*bytes*/) noexcept override {
    release([=, this] {
      for (const auto& card : session_.contexts()) {
        const Use use(session_, card.first);
        call(&Acl::synchronize_device);
      }
      const Use use(session_);
      const std::scoped_lock lock(mutex_);
      call(&Acl::free_host, data);
      pinned_.erase(std::bit_cast<std::uintptr_t>(data));
    });
  }

  void copy(StreamHandle stream, void* to, const void* from, std::size_t bytes,
            CopyKind kind) override {
    if (bytes == 0 || to == from) {
      return;
    }
    const Use use(session_, device_of(stream));
    if (kind == CopyKind::kDeviceToDevice ||
        is_pinned(kind == CopyKind::kHostToDevice ? from : to)) {
      call(&Acl::copy_async, to, bytes, from, bytes, code_of(kind), raw(stream));
    } else {
      call(&Acl::synchronize_stream, raw(stream));
      call(&Acl::copy, to, bytes, from, bytes, code_of(kind));
    }
  }

  void launch(StreamHandle stream, const KernelCall& kernel) override {
    const int device = device_of(stream);
    const std::scoped_lock lock(launching_);
    const Use use(session_, device);
    apply_level(device, kernel.deterministic_level);
    KernelCall on_this_card = kernel;
    on_this_card.workspace = [&](std::size_t bytes) {
      void* const data = kernel.workspace(bytes);
      const Use again(session_, device);  // Making room may have led to another card.
      return data;
    };
    (aclnn_ ? *aclnn_ : aclnn_.emplace(acl(), releases_)).launch(raw(stream), on_this_card);
  }

  StreamHandle create_stream(int device) override {
    const Use use(session_, device);
    void* stream = nullptr;
    call(&Acl::create_stream, &stream, /*priority=*/0U, Acl::kFastLaunchAndSync);
    {  // From here on, closing the driver destroys it.
      const std::scoped_lock lock(mutex_);
      streams_[stream] = device;
    }
    // Or later kernels would run on after a fault.
    acl().unless(Acl::kNotSupported, acl().set_failure_mode, stream, Acl::kStopOnFailure);
    return std::bit_cast<StreamHandle>(stream);
  }

  bool query(StreamHandle stream) override {
    const Use use(session_, device_of(stream));
    int status = 0;
    call(&Acl::query_stream, raw(stream), &status);
    return status == Acl::kStreamComplete;
  }

  void synchronize(StreamHandle stream) override {
    const Use use(session_, device_of(stream));
    call(&Acl::synchronize_stream, raw(stream));
    releases_.settle();
  }

  EventHandle create_event(int device) override {
    const Use use(session_, device);
    void* event = nullptr;
    call(&Acl::create_event, &event, Acl::kWaitableAndTimed);
    const std::scoped_lock lock(mutex_);
    events_[event] = device;
    return std::bit_cast<EventHandle>(event);
  }

  void destroy(EventHandle event) noexcept override {
    release([=, this] {
      const Use use(session_, device_of(event));
      const std::scoped_lock lock(mutex_);
      call(&Acl::destroy_event, raw(event));
      events_.erase(raw(event));
    });
  }

  void record(EventHandle event, StreamHandle stream) override {
    const Use use(session_, device_of(stream));
    call(&Acl::record_event, raw(event), raw(stream));
  }

  void wait(StreamHandle stream, EventHandle event) override {
    if (device_of(stream) != device_of(event)) {
      // Across cards the vendor's backend waits on the host too, unless it has inter-process
      // events. Source: Ascend/pytorch, torch_npu/csrc/aten/common/CopyKernel.cpp.
      synchronize(event);
      return;
    }
    const Use use(session_, device_of(stream));
    call(&Acl::wait_for_event, raw(stream), raw(event));
  }

  bool query(EventHandle event) override {
    const Use use(session_, device_of(event));
    int status = 0;
    call(&Acl::query_event, raw(event), &status);
    return status == Acl::kEventComplete;
  }

  void synchronize(EventHandle event) override {
    const Use use(session_, device_of(event));
    call(&Acl::synchronize_event, raw(event));
  }

  double elapsed_milliseconds(EventHandle start, EventHandle end) override {
    synchronize(start);
    synchronize(end);
    const Use use(session_, device_of(end));
    float milliseconds = 0;
    call(&Acl::elapsed_time, &milliseconds, raw(start), raw(end));
    return milliseconds;
  }

 private:
  using Devices = std::map<void*, int>;

  const Acl& acl() { return session_.acl(); }

  template <typename Signature, typename... Args>
  void call(Function<Signature> Acl::* function, Args... args) {
    acl()(acl().*function, args...);
  }

  /// Takes no lock in a forked child, where another thread of the parent may have held it.
  template <typename Release>
  void release(const Release& work) noexcept {
    if (session_.is_open()) {
      releases_.run(work);
    }
  }

  void destroy_all(const Devices& handles, int device, Function<int(void*)> Acl::* function,
                   Releases& steps) {
    for (const auto& [handle, owner] : handles) {
      if (owner == device) {
        steps.run([this, function, handle] { call(function, handle); });
      }
    }
  }

  int device_of(StreamHandle stream) { return device_in(streams_, raw(stream)); }
  int device_of(EventHandle event) { return device_in(events_, raw(event)); }

  int device_in(const Devices& devices, void* handle) {
    const std::scoped_lock lock(mutex_);
    const auto found = devices.find(handle);
    if (found == devices.end()) {
      throw DriverError("the cann driver did not create this stream or event");
    }
    return found->second;
  }

  bool is_pinned(const void* data) {
    const auto address = std::bit_cast<std::uintptr_t>(data);
    const std::scoped_lock lock(mutex_);
    const auto after = pinned_.upper_bound(address);
    return after != pinned_.begin() && address < std::prev(after)->first + std::prev(after)->second;
  }

  /// The vendor's backend sets both the process's option and the context's. From CANN 9.2 the value
  /// is the level itself. Before, it is 0 or 1, and level 2 is an option of its own.
  /// Source: Ascend/pytorch, torch_npu/csrc/framework/OpParamMaker.cpp.
  void apply_level(int device, int level) {
    if (process_level_ == level && context_levels_[device] == level) {
      return;
    }
    const std::int32_t version = acl().runtime_version();
    const bool has_levels = version >= 90200000;
    if (level > 2 && !has_levels) {
      throw DriverError(
          "level=3 requires newer CANN runtime and operator packages that support batch "
          "consistency.");
    }
    const int value = has_levels ? level : std::min(level, 1);
    call(&Acl::set_process_option, Acl::kDeterministic, value);
    process_level_ = level;
    call(&Acl::set_context_option, Acl::kDeterministic, value);
    if (!has_levels && version >= 80500000) {
      call(&Acl::set_context_option, Acl::kStrongConsistency, level == 2 ? 1 : 0);
    }
    context_levels_[device] = level;
  }

  Session session_;
  Releases releases_;

  std::mutex mutex_;
  Devices streams_;
  Devices events_;
  std::map<std::uintptr_t, std::size_t> pinned_;

  /// The deterministic option is shared by all threads, so they take turns to set it and launch.
  std::mutex launching_;
  std::optional<Aclnn> aclnn_;
  int process_level_ = 0;
  std::map<int, int> context_levels_;
};

}  // namespace

std::unique_ptr<Driver> make_cann() {
  return std::make_unique<Cann>();
}

}  // namespace foothill::driver

// libascendcl.so. Signatures and constants: hicann/runtime, include/external/acl/. Behaviour: the
// manual in its docs/zh/api_ref/, and the checks in its src/runtime/.

#include <sys/mman.h>

#include <array>
#include <chrono>
#include <cstring>

#include "environment.h"
#include "machine.h"

namespace cann_double {

using aclError = int;
using aclrtContext = void*;
using aclrtStream = void*;
using aclrtEvent = void*;

// NOLINTBEGIN(performance-enum-size): these are C's enums.
enum aclDeviceInfo {
  ACL_DEVICE_INFO_AI_CORE_NUM,
  ACL_DEVICE_INFO_VECTOR_CORE_NUM,
  ACL_DEVICE_INFO_L2_SIZE
};
enum aclSysParamOpt {
  ACL_OPT_DETERMINISTIC,
  ACL_OPT_ENABLE_DEBUG_KERNEL,
  ACL_OPT_STRONG_CONSISTENCY
};
enum aclrtFloatOverflowMode { ACL_RT_OVERFLOW_MODE_SATURATION, ACL_RT_OVERFLOW_MODE_INFNAN };
enum aclrtMemAttr { ACL_DDR_MEM, ACL_HBM_MEM };
enum aclrtMemMallocPolicy {
  ACL_MEM_MALLOC_HUGE_FIRST,
  ACL_MEM_MALLOC_HUGE_ONLY,
  ACL_MEM_MALLOC_NORMAL_ONLY
};
enum aclrtMemcpyKind {
  ACL_MEMCPY_HOST_TO_HOST,
  ACL_MEMCPY_HOST_TO_DEVICE,
  ACL_MEMCPY_DEVICE_TO_HOST,
  ACL_MEMCPY_DEVICE_TO_DEVICE
};
enum aclrtStreamStatus { ACL_STREAM_STATUS_COMPLETE, ACL_STREAM_STATUS_NOT_READY };
enum aclrtEventRecordedStatus {
  ACL_EVENT_RECORDED_STATUS_NOT_READY,
  ACL_EVENT_RECORDED_STATUS_COMPLETE
};
// NOLINTEND(performance-enum-size)

struct aclrtUuid {
  std::array<char, 16> bytes;
};

constexpr std::uint32_t ACL_STREAM_FAST_LAUNCH = 0x1;
constexpr std::uint32_t ACL_STREAM_FAST_SYNC = 0x2;
constexpr std::uint32_t ACL_EVENT_SYNC = 0x1;
constexpr std::uint32_t ACL_EVENT_TIME_LINE = 0x8;

namespace {

using Clock = std::chrono::steady_clock;

/// What one call of aclrtRecordEvent captured.
struct Mark {
  std::shared_ptr<Stream> stream;
  std::size_t position;
  std::optional<Clock::time_point> time;
};

struct Event : Object {
  explicit Event(std::uint32_t flags) : Object("event"), flags(flags) {}
  std::uint32_t flags;
  std::shared_ptr<Mark> mark;
};

void require_valid(bool holds, const char* why) {
  require(holds, ACL_ERROR_RT_PARAM_INVALID, why);
}

void require_card(std::int64_t card) {
  require(machine().initialized, ACL_ERROR_UNINITIALIZE, "aclInit has not been called");
  require(card >= 0 && card < setting("FAKE_CARDS", 0), ACL_ERROR_RT_INVALID_DEVICEID,
          "there is no such card");
}

int current_card() {
  return machine().context().card.value_or(-1);
}

template <typename Type, typename... Args>
Type* create_on(int card, Args... args) {
  Type* const object = machine().adopt(std::make_shared<Type>(args...));
  object->card = card;
  return object;
}

template <typename Type>
std::vector<std::shared_ptr<Type>> all_on(int card) {
  std::vector<std::shared_ptr<Type>> found;
  for (const auto& [handle, object] : machine().objects) {
    if (auto typed = std::dynamic_pointer_cast<Type>(object); typed && object->card == card) {
      found.push_back(typed);
    }
  }
  return found;
}

std::size_t capacity() {
  return static_cast<std::size_t>(setting("FAKE_MEMORY_MIB", 4096)) << 20U;
}

std::size_t room_on(std::optional<int> card) {
  std::size_t room = capacity();
  for (const auto& [address, allocation] : machine().allocations) {
    room -= allocation.card == card ? allocation.size : 0;
  }
  return room;
}

void* allocate(std::optional<int> card, std::size_t size) {
  constexpr std::size_t kAlignment = 64;  // All that the manual promises.
  constexpr std::byte kGarbage{0xFF};
  require_valid(size > 0, "size cannot be 0");
  require(size <= room_on(card), ACL_ERROR_RT_MEMORY_ALLOCATION, "out of memory");
  const std::size_t length = kAlignment + size;
  void* const start = mmap(nullptr, length, card ? PROT_NONE : PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(start != MAP_FAILED, ACL_ERROR_RT_MEMORY_ALLOCATION, "out of memory");
  std::byte* const data = static_cast<std::byte*>(start) + kAlignment;
  machine().allocations[data] = {
      .card = card,
      .mapping = {static_cast<std::byte*>(start), [length](void* at) { munmap(at, length); }},
      .size = size,
      .contents = std::vector(card ? size : 0, kGarbage)};
  return data;
}

void deallocate(void* data, bool on_card) {
  const auto found = machine().allocations.find(static_cast<std::byte*>(data));
  require_valid(found != machine().allocations.end() && found->second.card.has_value() == on_card,
                "the pointer does not come from the matching function");
  machine().allocations.erase(found);
}

bool is_pinned(const void* data, std::size_t bytes) {
  const auto* const entry = machine().holding(data, bytes);
  return entry != nullptr && !entry->second.card;
}

/// Finds one side of a copy, each time that it is called. No card can reach another's memory,
/// since the double offers no aclrtDeviceEnablePeerAccess.
std::function<std::byte*()> side(const void* data, std::size_t bytes, bool on_card) {
  if (on_card) {
    return [=, card = current_card()] { return machine().behind(card, data, bytes); };
  }
  return [=, was_pinned = is_pinned(data, bytes)] {
    require_valid(was_pinned ? is_pinned(data, bytes) : machine().holding(data, 1) == nullptr,
                  "the address is not in the host's memory");
    return static_cast<std::byte*>(const_cast<void*>(data));
  };
}

std::function<void()> checked_copy(void* dst, std::size_t destMax, const void* src,
                                   std::size_t count, aclrtMemcpyKind kind) {
  require_valid(dst != nullptr && src != nullptr && count > 0 && count <= destMax,
                "a pointer is null, or the count is out of range");
  require_valid(kind > ACL_MEMCPY_HOST_TO_HOST && kind <= ACL_MEMCPY_DEVICE_TO_DEVICE,
                "the kind of copy is not supported");
  const auto to = side(dst, count, kind != ACL_MEMCPY_DEVICE_TO_HOST);
  const auto from = side(src, count, kind != ACL_MEMCPY_HOST_TO_DEVICE);
  require_valid(to() + count <= from() || from() + count <= to(), "the two sides overlap");
  return [=] { std::memcpy(to(), from(), count); };
}

int version() {
  return setting("FAKE_VERSION", 90200000);
}

void set_option(std::int64_t& option, aclSysParamOpt opt, std::int64_t value) {
  const bool has_levels = version() >= 90200000;
  require_valid(
      (opt == ACL_OPT_DETERMINISTIC || (opt == ACL_OPT_STRONG_CONSISTENCY && !has_levels)) &&
          value >= 0 && value < (has_levels ? 4 : 2),
      "no such option or value");
  option = value;
}

Clock::time_point time_of(aclrtEvent handle) {
  const auto event = machine().find<Event>(handle);
  const bool timed = (event->flags & ACL_EVENT_TIME_LINE) != 0 && event->mark;
  if (const auto time = timed ? event->mark->time : std::nullopt) {
    return *time;
  }
  throw Refusal(ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, "the event has no timestamp");
}

}  // namespace

extern "C" {

aclError aclInit(const char* /*configPath*/) {
  return serve(__func__, [] {
    require(!machine().initialized, ACL_ERROR_REPEAT_INITIALIZE, "aclInit has been called before");
    machine().initialized = true;
  });
}

aclError aclFinalize() {
  return serve(__func__, [] {
    require(machine().initialized, ACL_ERROR_UNINITIALIZE, "aclInit has not been called");
    machine().initialized = false;
    machine().deterministic = 0;
  });
}

aclError aclrtGetDeviceCount(std::uint32_t* count) {
  return serve(__func__, [=] {
    const int status = setting("FAKE_RUNTIME_STATUS", 0);
    require(status == 0, status, "the cards cannot be counted");
    *count = setting("FAKE_CARDS", 0);
  });
}

const char* aclrtGetSocName() {
  const char* const name = std::getenv("FAKE_CHIP");
  if (serve(__func__, [] { machine().context(); }) != 0) {
    return nullptr;
  }
  return name == nullptr ? "Ascend910B3" : name;
}

aclError aclGetDeviceCapability(std::uint32_t deviceId, aclDeviceInfo deviceInfo,
                                std::int64_t* value) {
  return serve(__func__, [=] {
    require_card(deviceId);
    const std::map<aclDeviceInfo, std::int64_t> values = {{ACL_DEVICE_INFO_AI_CORE_NUM, 20},
                                                          {ACL_DEVICE_INFO_VECTOR_CORE_NUM, 40},
                                                          {ACL_DEVICE_INFO_L2_SIZE, 192 << 20}};
    require_valid(values.contains(deviceInfo), "no such capability");
    *value = values.at(deviceInfo);
  });
}

/// The cards come in pairs, and reach only each other.
aclError aclrtDeviceCanAccessPeer(std::int32_t* canAccessPeer, std::int32_t deviceId,
                                  std::int32_t peerDeviceId) {
  return serve(__func__, [=] {
    require_card(deviceId);
    require_card(peerDeviceId);
    require_valid(deviceId != peerDeviceId, "the two cards are the same");
    *canAccessPeer = deviceId / 2 == peerDeviceId / 2 ? 1 : 0;
  });
}

/// Every byte is 0xA0 plus the card's number. With FAKE_UUID=0, the card has none.
aclError aclrtDeviceGetUuid(std::int32_t deviceId, aclrtUuid* uuid) {
  return serve(__func__, [=] {
    require_card(deviceId);
    require(setting("FAKE_UUID", 1) != 0, ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "no uuid");
    uuid->bytes.fill(static_cast<char>(0xA0 + deviceId));
  });
}

aclError aclrtSetDevice(std::int32_t deviceId) {
  return serve(__func__, [=] {
    require_card(deviceId);
    const auto existing = all_on<Context>(deviceId);
    Context* const context = existing.empty() ? create_on<Context>(deviceId) : existing[0].get();
    ++context->references;
    thread_context() = context;
  });
}

aclError aclrtResetDevice(std::int32_t deviceId) {
  return serve(__func__, [=] {
    require_card(deviceId);
    const auto contexts = all_on<Context>(deviceId);
    require(!contexts.empty(), ACL_ERROR_RT_CONTEXT_NULL, "the card is not in use");
    if (--contexts[0]->references == 0) {
      std::erase_if(machine().objects, [=](auto& entry) { return entry.second->card == deviceId; });
      std::erase_if(machine().allocations,
                    [=](auto& entry) { return entry.second.card == deviceId; });
    }
  });
}

aclError aclrtGetCurrentContext(aclrtContext* context) {
  return serve(__func__, [=] { *context = &machine().context(); });
}

aclError aclrtSetCurrentContext(aclrtContext context) {
  return serve(__func__, [=] { thread_context() = machine().find<Context>(context).get(); });
}

aclError aclrtSynchronizeDevice() {
  return serve(__func__, [] {
    for (const auto& stream : all_on<Stream>(current_card())) {
      stream->finish();
    }
  });
}

aclError aclrtSetSysParamOpt(aclSysParamOpt opt, std::int64_t value) {
  return serve(__func__, [=] { set_option(machine().deterministic, opt, value); });
}

aclError aclrtCtxSetSysParamOpt(aclSysParamOpt opt, std::int64_t value) {
  return serve(__func__, [=] {
    Context& context = machine().context();
    set_option(
        opt == ACL_OPT_STRONG_CONSISTENCY ? context.strong_consistency : context.deterministic, opt,
        value);
  });
}

aclError aclsysGetVersionNum(char* pkgName, std::int32_t* versionNum) {
  return serve(__func__, [=] {
    require_valid(std::string_view(pkgName) == "runtime", "no such package");
    *versionNum = version();
  });
}

aclError aclrtSetDeviceSatMode(aclrtFloatOverflowMode mode) {
  return serve(__func__, [=] {
    current_card();
    const char* const chip = std::getenv("FAKE_CHIP");
    const bool is_310p = chip != nullptr && std::string_view(chip).starts_with("Ascend310P");
    require_valid(!is_310p || mode == ACL_RT_OVERFLOW_MODE_SATURATION, "the chip has no such mode");
  });
}

aclError aclrtSetOpExecuteTimeOut(std::uint32_t timeout) {
  return serve(__func__, [=] { require_valid(timeout > 0, "no time at all"); });
}

aclError aclrtSetStreamFailureMode(aclrtStream stream, std::uint64_t mode) {
  return serve(__func__, [=] {
    machine().own_stream(stream);
    require_valid(mode == 1, "the double's streams always stop on a failure");
  });
}

aclError aclrtGetMemInfo(aclrtMemAttr attr, std::size_t* free, std::size_t* total) {
  return serve(__func__, [=] {
    *free = attr == ACL_HBM_MEM ? room_on(current_card()) : 0;
    *total = attr == ACL_HBM_MEM ? capacity() : 0;
  });
}

aclError aclrtMallocAlign32(void** devPtr, std::size_t size, aclrtMemMallocPolicy policy) {
  return serve(__func__, [=] {
    require_valid(policy <= ACL_MEM_MALLOC_NORMAL_ONLY, "no such policy");
    *devPtr = allocate(current_card(), (size + 31) / 32 * 32);
  });
}

aclError aclrtFree(void* devPtr) {
  return serve(__func__, [=] {
    machine().behind(current_card(), devPtr, 1);
    deallocate(devPtr, /*on_card=*/true);
  });
}

aclError aclrtMallocHost(void** hostPtr, std::size_t size) {
  return serve(__func__, [=] {
    machine().context();
    *hostPtr = allocate(std::nullopt, size);
  });
}

aclError aclrtFreeHost(void* hostPtr) {
  return serve(__func__, [=] {
    machine().context();
    deallocate(hostPtr, /*on_card=*/false);
  });
}

aclError aclrtMemcpy(void* dst, std::size_t destMax, const void* src, std::size_t count,
                     aclrtMemcpyKind kind) {
  return serve(__func__, [=] { checked_copy(dst, destMax, src, count, kind)(); });
}

aclError aclrtMemcpyAsync(void* dst, std::size_t destMax, const void* src, std::size_t count,
                          aclrtMemcpyKind kind, aclrtStream stream) {
  return serve(__func__, [=] {
    const auto own = machine().own_stream(stream);
    own->tasks.push_back(checked_copy(dst, destMax, src, count, kind));
    if (kind != ACL_MEMCPY_DEVICE_TO_DEVICE && !is_pinned(dst, count) && !is_pinned(src, count)) {
      own->finish();
    }
  });
}

aclError aclrtCreateStreamWithConfig(aclrtStream* stream, std::uint32_t /*priority*/,
                                     std::uint32_t flag) {
  return serve(__func__, [=] {
    require_valid((flag & ~(ACL_STREAM_FAST_LAUNCH | ACL_STREAM_FAST_SYNC)) == 0,
                  "such a stream does not run what it is given");
    *stream = create_on<Stream>(current_card());
  });
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return serve(__func__, [=] {
    require_valid(machine().own_stream(stream)->tasks.empty(),
                  "the stream has not been waited for");
    machine().destroy<Stream>(stream);
  });
}

aclError aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus* status) {
  return serve(__func__, [=] {
    const bool idle = machine().own_stream(stream)->tasks.empty();
    *status = idle ? ACL_STREAM_STATUS_COMPLETE : ACL_STREAM_STATUS_NOT_READY;
  });
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return serve(__func__, [=] { machine().own_stream(stream)->finish(); });
}

aclError aclrtCreateEventExWithFlag(aclrtEvent* event, std::uint32_t flag) {
  return serve(__func__, [=] { *event = create_on<Event>(current_card(), flag); });
}

aclError aclrtDestroyEvent(aclrtEvent event) {
  return serve(__func__, [=] { machine().destroy<Event>(event); });
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
  return serve(__func__, [=] {
    const auto own = machine().own_stream(stream);
    const auto recorded = machine().find<Event>(event);
    require_valid(recorded->card == own->card, "the event is another card's");
    recorded->mark = std::make_shared<Mark>(Mark{own, own->end() + 1, std::nullopt});
    own->tasks.emplace_back([weak = std::weak_ptr(recorded->mark)] {
      if (const auto mark = weak.lock()) {
        mark->time = Clock::now();
      }
    });
  });
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
  return serve(__func__, [=] {
    const auto own = machine().own_stream(stream);
    const auto awaited = machine().find<Event>(event);
    require_valid((awaited->flags & ACL_EVENT_SYNC) != 0, "the event lacks ACL_EVENT_SYNC");
    require_valid(awaited->card == own->card, "the event is another card's");
    if (const auto mark = awaited->mark) {
      own->tasks.emplace_back([mark] { mark->stream->run_until(mark->position); });
    }
  });
}

aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
  return serve(__func__, [=] {
    const auto mark = machine().find<Event>(event)->mark;
    *status = !mark || mark->time ? ACL_EVENT_RECORDED_STATUS_COMPLETE
                                  : ACL_EVENT_RECORDED_STATUS_NOT_READY;
  });
}

aclError aclrtSynchronizeEvent(aclrtEvent event) {
  return serve(__func__, [=] {
    if (const auto mark = machine().find<Event>(event)->mark) {
      mark->stream->run_until(mark->position);
    }
  });
}

aclError aclrtEventElapsedTime(float* ms, aclrtEvent startEvent, aclrtEvent endEvent) {
  return serve(__func__, [=] {
    *ms = std::chrono::duration<float, std::milli>(time_of(endEvent) - time_of(startEvent)).count();
  });
}
}

}  // namespace cann_double

#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

// The state that the double's libraries share. It may be touched only under the one lock.
namespace cann_double {

// acl_base_rt.h and error_codes/rt_error_codes.h.
inline constexpr int ACL_ERROR_UNINITIALIZE = 100001;
inline constexpr int ACL_ERROR_REPEAT_INITIALIZE = 100002;
inline constexpr int ACL_ERROR_RT_PARAM_INVALID = 107000;
inline constexpr int ACL_ERROR_RT_INVALID_DEVICEID = 107001;
inline constexpr int ACL_ERROR_RT_CONTEXT_NULL = 107002;
inline constexpr int ACL_ERROR_RT_STREAM_CONTEXT = 107003;
inline constexpr int ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID = 107006;
inline constexpr int ACL_ERROR_RT_INVALID_HANDLE = 107017;
inline constexpr int ACL_ERROR_RT_FEATURE_NOT_SUPPORT = 207000;
inline constexpr int ACL_ERROR_RT_MEMORY_ALLOCATION = 207001;
inline constexpr int ACL_ERROR_RT_VECTOR_CORE_EXCEPTION = 507035;

struct Refusal : std::runtime_error {
  Refusal(int status, const std::string& why) : std::runtime_error(why), status(status) {}
  int status;
};

inline void require(bool holds, int status, const char* why) {
  if (!holds) {
    throw Refusal(status, why);
  }
}

/// The body of every exported function: logs the call, fails it if that was ordered, and otherwise
/// runs `work` under the one lock. A Refusal becomes the status and the thread's error message.
int serve(const char* function, const std::function<void()>& work);
/// Only takes that lock.
void locked(const std::function<void()>& work);

/// Anything that the program knows by a pointer.
struct Object {
  explicit Object(const char* kind) : kind(kind) {}
  Object(const Object&) = default;
  Object& operator=(const Object&) = default;
  virtual ~Object() = default;

  const char* kind;
  /// Resetting that card destroys the object.
  std::optional<int> card;
};

struct Context : Object {
  Context() : Object("context") {}
  int references = 0;
  std::int64_t strong_consistency = 0;
  std::int64_t deterministic = 0;
};

struct Stream : Object {
  Stream() : Object("stream") {}

  /// Runs its tasks until that many have run, ever.
  void run_until(std::size_t count);
  std::size_t end() const { return done + tasks.size(); }
  /// Runs them all, and throws what the first failing one threw.
  void finish();

  std::deque<std::function<void()>> tasks;
  std::size_t done = 0;
  std::optional<Refusal> fault;
};

struct Allocation {
  /// None for pinned memory.
  std::optional<int> card;
  /// What the program's address reserves. Only pinned memory can be touched through it.
  std::shared_ptr<std::byte> mapping;
  std::size_t size;
  std::vector<std::byte> contents;
};

struct Machine {
  template <typename Type>
  Type* adopt(const std::shared_ptr<Type>& object) {
    objects[object.get()] = object;
    return object.get();
  }

  template <typename Type>
  std::shared_ptr<Type> find(const void* handle) const {
    const auto found = objects.find(handle);
    auto object = std::dynamic_pointer_cast<Type>(found == objects.end() ? nullptr : found->second);
    require(object != nullptr, ACL_ERROR_RT_INVALID_HANDLE, "no such handle, or not of that kind");
    return object;
  }

  template <typename Type>
  void destroy(const void* handle) {
    objects.erase(find<Type>(handle).get());
  }

  /// The calling thread's.
  Context& context() const;
  /// It must belong to that context.
  std::shared_ptr<Stream> own_stream(const void* handle) const;

  /// The allocation that holds all those bytes, or null.
  std::pair<const std::byte* const, Allocation>* holding(const void* data, std::size_t bytes);
  /// Where the bytes at a device address really are. Throws unless they are allocated on that card.
  std::byte* behind(int card, const void* data, std::size_t bytes);

  bool initialized = false;
  std::int64_t deterministic = 0;
  std::string levels_when_planned;
  std::map<const void*, std::shared_ptr<Object>> objects;
  std::map<const std::byte*, Allocation> allocations;
};

Machine& machine();
/// The calling thread's context.
const void*& thread_context();

}  // namespace cann_double

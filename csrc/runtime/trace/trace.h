#pragma once

#include <c10/core/Stream.h>
#include <c10/util/FunctionRef.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

/// What the device did while a profile ran. One trace serves the whole process, and every function
/// here is thread-safe. Times are nanoseconds since the Unix epoch, as in PyTorch's profiler.
namespace foothill::runtime::trace {

/// Note [Task markers]
/// PyTorch's profiler records the host's ops, on a clock that agrees with this one only roughly. So
/// a traced task also shows there, as an op with this name and the task's number, inside the op
/// that submitted it. The ops that the task itself calls are the emulator's business, and hidden.
inline constexpr const char* kTaskMarker = "foothill::task#";

struct TaskSpan {
  std::uint64_t number;
  const char* name;
  c10::Stream stream;
  std::int64_t start;
  std::int64_t end;
};

/// What a program says through mstx. Without a stream it is about the calling thread.
struct Note {
  std::string message;
  std::string domain;
  std::optional<c10::Stream> stream;
};

struct NoteSpan {
  Note note;
  /// As PyTorch's profiler numbers threads.
  std::uint64_t thread;
  std::int64_t start;
  /// A mark has none.
  std::optional<std::int64_t> end;
};

/// A card's bytes after an allocation or a release.
struct MemoryLevel {
  c10::DeviceIndex device;
  std::int64_t time;
  std::size_t allocated;
  std::size_t reserved;
};

struct Trace {
  std::vector<TaskSpan> tasks;
  std::vector<NoteSpan> notes;
  std::vector<MemoryLevel> memory;
};

/// Which notes to keep: those of the listed domains, or those of all others.
struct Domains {
  std::vector<std::string> listed;
  bool keep_listed = true;
};

/// Returns false, and changes nothing, if a trace is running.
bool start(Domains domains);
/// Ends the ranges that are still open.
Trace stop();

/// Runs a task, and times it if a trace is running. `name` must live for ever.
void run(c10::Stream stream, const char* name, c10::function_ref<void()> task);

void memory_changed(c10::DeviceIndex device, std::size_t allocated, std::size_t reserved);

void mark(Note note);
/// Returns the range's id, or 0 if the note is not kept.
std::int64_t start_range(Note note);
/// Any thread may end a range. An id that names no open range is ignored.
void end_range(std::int64_t id);
/// These ranges nest, for each thread and domain. Each returns its range's depth from 0, or -1.
int push_range(Note note);
int pop_range(const std::string& domain);

}  // namespace foothill::runtime::trace

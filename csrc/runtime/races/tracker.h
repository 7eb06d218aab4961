#pragma once

#include <c10/core/Stream.h>
#include <c10/util/FunctionRef.h>

#include <span>

#include "check/checker.h"
#include "check/downloads.h"
#include "runtime/base/interpreter.h"
#include "runtime/races/timeline.h"

/// Tells the checker what the runtime does, and turns its answers into findings. With the checks
/// off, all of it does nothing. A function that can report must not be called under the lock.
namespace foothill::runtime::races {

/// The caller's line, or an unknown one with the checks off. Not under the lock either.
Site current_site();

/// While it lives, findings show this thread's tasks under `caller`. For a collective, whose own
/// stream the program cannot name.
class CalledOn {
 public:
  explicit CalledOn(c10::Stream caller);
  CalledOn(const CalledOn&) = delete;
  CalledOn& operator=(const CalledOn&) = delete;
  ~CalledOn();
};

/// Starts a task, and checks its accesses. Can report. `op` must live for ever. An unknown `site`
/// stands for the caller's line.
check::Record begin_task(c10::Stream stream, const char* op,
                         std::span<const check::Access> accesses, Site site = Site::kUnknown);
/// Checks the accesses that a task's run has revealed, such as its results. Can report.
void continue_task(c10::Stream stream, const check::Record& task,
                   std::span<const check::Access> accesses);

/// Adds a whole task to a capture's timeline, which advances even with the checks off. Can report.
void check_task(Timeline& timeline, c10::Stream stream, const char* op, Site site,
                std::span<const check::Access> accesses);

/// Whether more than one stream has been seen.
bool has_several_streams();

check::Clock end_of(c10::Stream stream);
check::Clock end_of(c10::Device device);
void stream_waits(c10::Stream stream, const check::Clock& point);
/// For waits that the program asked for, never for Foothill's own. Can report.
void host_waits(const check::Clock& point);
bool host_knows(const check::Clock& point);

/// Reports the host's early accesses to downloads, as the next task or wait would.
void report_outstanding();
/// Reports all that has been found and not reported yet. For the end of the process.
void report_at_exit();

/// `owner` is the stream that the device block belongs to.
void allocated(const void* block, c10::Stream owner, Site site);
/// `bytes` is the size that was asked for. The block must have its pages to itself.
void allocated_pinned(const void* block, std::size_t bytes, Site site);
void freed(const void* block) noexcept;
/// The allocator has seen for itself that the work up to `point` is over, and reuses the memory.
void reused(const void* data, std::size_t bytes, const check::Clock& point);
/// The memory goes back to the driver, which waits for all work on it.
void unmapped(const void* data, std::size_t bytes);

/// Runs `copy`, which writes `bytes` of the pinned `block`, as part of the stream's current task.
/// It is a finding if the host touches them before it has waited for the stream.
void download(c10::Stream stream, const void* block, check::Range bytes, check::Poison poison,
              c10::function_ref<void()> copy);
/// Whether the latest download to the pinned block covered all of it.
bool was_downloaded_whole(const void* block);
/// Runs `copy` on the bytes that the device would find there, wherever they are kept. It is a
/// finding if the host changes them before it has waited for the stream.
void upload(c10::Stream stream, const void* block, check::Range bytes,
            c10::function_ref<void(const void*)> copy);

}  // namespace foothill::runtime::races

#pragma once

#include <c10/core/Stream.h>
#include <c10/util/FunctionRef.h>

#include <list>
#include <vector>

#include "check/checker.h"
#include "check/downloads.h"
#include "runtime/races/finding.h"

/// Races between the host and the `non_blocking` copies that it has not waited for. See
/// Note [Early access by the host]. They are found where nothing can be raised, so they are kept
/// until tracker.cpp takes them.
namespace foothill::runtime::races::pinned_copies {

// None of these may be called under the lock.

/// Runs `copy`, and watches its target. `block_end` is where the contents of its block end.
void download(const check::Transfer& transfer, c10::Stream stream, check::Address block_end,
              check::Poison poison, c10::function_ref<void()> copy);
/// Runs `copy` on the bytes that the device would find at the source, and watches the source.
void upload(const check::Transfer& transfer, c10::Stream stream,
            c10::function_ref<void(const void*)> copy);

/// Checks an access that the calling thread is about to make. True if it is to a pending download.
/// `op` must live for ever.
bool check_host_access(const char* op, const check::Access& access);

/// The findings since the last call, as `screen` has passed them. Those that have no line of the
/// host's get `now`. Changed sources of uploads stay behind unless `with_uploads`.
std::vector<Finding> take_findings(Site now, bool with_uploads);

// These may be called under the lock.

/// Whether `take_findings` may have any. Cheap.
bool has_findings() noexcept;
/// Cheap.
bool any_download() noexcept;
bool has_download_to(check::Range bytes);
/// Whether the task is a download whose target was freed before anything could read it.
bool is_dropped_download(check::StreamIndex stream, check::Tick tick);
/// Ends the copies that `done` covers.
void complete(const check::Clock& done);
/// Ends the copies to and from a block.
void freed(check::Range block);
/// Ends every download, for the end of the process.
void stop_watching_downloads();

/// Says that a CPU op which may touch `bytes` is running. An OpenMP worker has no Python stack, so
/// its fault is given this op's name and line.
class RunningOp {
 public:
  struct Entry {
    const char* op;
    Site site;
    check::Range bytes;
  };

  explicit RunningOp(const Entry& entry);
  RunningOp(const RunningOp&) = delete;
  RunningOp& operator=(const RunningOp&) = delete;
  ~RunningOp();

 private:
  std::list<Entry>::iterator entry_;
};

}  // namespace foothill::runtime::races::pinned_copies

#include "runtime/races/pinned_copies.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "check/uploads.h"
#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/findings/allowances.h"
#include "runtime/races/policy.h"

namespace foothill::runtime::races::pinned_copies {
namespace {

/// The op of an access that nothing declared.
constexpr const char* kHostCode = "host code";

/// What has become of a download's bytes while it was pending.
enum class Fate : std::uint8_t { kUploaded, kDropped };

struct State {
  check::Downloads downloads;
  check::Uploads uploads{downloads};
  std::map<check::StreamIndex, c10::Stream> streams;
  /// By stream and tick, until the host has waited for the download.
  std::map<check::StreamIndex, std::map<check::Tick, Fate>> fates;
  /// Outermost first.
  std::list<RunningOp::Entry> running;
  /// Findings that are in the journal already.
  std::vector<Finding> screened;
  /// Those from places where Python cannot be asked about allowances and lines.
  std::vector<Finding> unscreened;
};

State& state() {
  static auto& instance = immortal<State>();
  return instance;
}

std::atomic<bool> findings_wait = false;
std::atomic<bool> downloads_pending = false;

/// The caller holds the lock.
Finding finding_on(const check::Transfer& copy, Finding::Kind kind, check::Range bytes,
                   const char* host_op, std::optional<bool> host_writes, Site host_site) {
  const c10::Stream stream = state().streams.at(copy.stream);
  return {
      .kind = kind,
      .earlier = {copy.record.op, kind != Finding::Kind::kChangedSource, stream, copy.record.site},
      .later = {host_op, host_writes, stream, host_site},
      .bytes = {.begin = bytes.begin - copy.block, .end = bytes.end - copy.block},
      .owner = std::nullopt,
      .allocated = copy.record.origin,
      .allocated_before = Site::kUnknown};
}

bool has_same_lines(const std::vector<Finding>& findings, const Finding& wanted) {
  return std::ranges::any_of(findings, [&](const Finding& finding) {
    return finding.earlier.site == wanted.earlier.site && finding.later.site == wanted.later.site;
  });
}

/// The caller holds the lock.
void keep_unscreened(const Finding& finding) {
  if (!has_same_lines(state().unscreened, finding)) {
    state().unscreened.push_back(finding);
    findings_wait = true;
  }
}

/// Screens it at once: an allowance may end, or the process be killed, before it can be raised.
void screen_and_keep(const Finding& finding) {
  {
    const Lock lock;
    if (has_same_lines(state().screened, finding)) {
      return;
    }
  }
  if (!screen({&finding, 1}).empty()) {
    const Lock lock;
    state().screened.push_back(finding);
    findings_wait = true;
  }
}

/// Takes over what the downloads and uploads have found. The caller holds the lock.
void after_change() {
  for (const auto& [download, bytes] : state().downloads.take_overwritten()) {
    keep_unscreened(finding_on(download, Finding::Kind::kEarlyAccessWithoutLine, bytes, kHostCode,
                               true, Site::kUnknown));
  }
  for (const check::Transfer& upload : state().uploads.take_changed()) {
    keep_unscreened(finding_on(upload, Finding::Kind::kChangedSource, upload.bytes,
                               upload.record.op, true, Site::kUnknown));
  }
  downloads_pending = !state().downloads.empty();
}

/// Notes the fate of the pending downloads to `bytes`, unless they have one. The caller holds the
/// lock.
void settle_downloads(check::Range bytes, Fate fate) {
  for (const check::Transfer& download : state().downloads.overlapping(bytes)) {
    // A graph's replay may contain a download, but it reads for its other nodes too.
    if (std::string_view(download.record.op) == "aten::copy_") {
      state().fates[download.stream].emplace(download.record.tick, fate);
    }
  }
}

/// Runs in the signal handler.
void on_guarded_access(const check::Transfer& download, check::Address address,
                       std::optional<bool> write) {
  const check::Range byte{.begin = address, .end = address + 1};
  if (in_bad_fork() || !download.bytes.contains(byte)) {
    return;
  }
  const Site site = interpreter().current_site();
  const std::optional<Finding> with_own_line = [&]() -> std::optional<Finding> {
    const Lock lock;
    const auto op = std::ranges::find_if(state().running, [&](const RunningOp::Entry& entry) {
      return entry.bytes.contains(byte) && (site == Site::kUnknown || site == entry.site);
    });
    const bool in_op = op != state().running.end();
    const Site line = in_op ? op->site : site;
    const Finding finding =
        finding_on(download,
                   line == Site::kUnknown ? Finding::Kind::kEarlyAccessWithoutLine
                                          : Finding::Kind::kEarlyAccess,
                   download.bytes, in_op ? op->op : kHostCode, write, line);
    if (site != Site::kUnknown) {
      return finding;
    }
    // A worker must not wait for the GIL: the thread that waits for the worker may hold it.
    keep_unscreened(finding);
    return std::nullopt;
  }();
  if (with_own_line) {
    screen_and_keep(*with_own_line);
  }
}

/// Whether a worker thread's finding only repeats what another thread has found.
bool is_repeated_in(const std::vector<Finding>& findings, const Finding& finding) {
  if (finding.kind != Finding::Kind::kEarlyAccessWithoutLine) {
    return has_same_lines(findings, finding);
  }
  return std::ranges::any_of(findings, [&](const Finding& other) {
    return other.earlier.site == finding.earlier.site && other.later.write == finding.later.write;
  });
}

}  // namespace

void download(const check::Transfer& transfer, c10::Stream stream, check::Address block_end,
              check::Poison poison, c10::function_ref<void()> copy) {
  const bool watched = !is_allowed(transfer.record.op, transfer.record.site);
  const Lock lock;
  state().streams.emplace(transfer.stream, stream);
  state().downloads.remove(transfer.bytes);
  state().uploads.before_download(transfer.bytes);
  copy();
  state().uploads.after_download(transfer.bytes);
  if (watched) {
    state().downloads.add(
        {.transfer = transfer,
         .block_end = block_end,
         .poison = mode() == Mode::kError ? std::optional(poison) : std::nullopt,
         .on_access = [transfer](check::Address address, std::optional<bool> write) {
           on_guarded_access(transfer, address, write);
         }});
  }
  after_change();
}

void upload(const check::Transfer& transfer, c10::Stream stream,
            c10::function_ref<void(const void*)> copy) {
  const auto view = [&] {
    const Lock lock;
    state().streams.emplace(transfer.stream, stream);
    settle_downloads(transfer.bytes, Fate::kUploaded);
    state().uploads.add(transfer);
    after_change();
    return state().downloads.device_view(transfer.bytes);
  }();
  copy(view ? view->data() : transfer.bytes.memory().data());
}

bool check_host_access(const char* op, const check::Access& access) {
  if (in_bad_fork() || !has_download_to(access.bytes.hull())) {
    return false;
  }
  const Site site = interpreter().current_site();
  std::vector<Finding> findings;
  {
    const Lock lock;
    for (const auto& [download, bytes] : state().downloads.touch(access.bytes, access.coverage)) {
      const Finding finding =
          finding_on(download, Finding::Kind::kEarlyAccess, bytes, op, access.write, site);
      if (site == Site::kUnknown) {
        keep_unscreened(finding);
      } else if (!has_same_lines(findings, finding)) {
        findings.push_back(finding);
      }
    }
    after_change();
  }
  std::ranges::for_each(findings, screen_and_keep);
  return !findings.empty();
}

std::vector<Finding> take_findings(Site now, bool with_uploads) {
  std::vector<Finding> findings;
  std::vector<Finding> unscreened;
  {
    const Lock lock;
    findings = std::exchange(state().screened, {});
    for (const Finding& finding : std::exchange(state().unscreened, {})) {
      const bool stays = !with_uploads && finding.kind == Finding::Kind::kChangedSource;
      (stays ? state().unscreened : unscreened).push_back(finding);
    }
    findings_wait = !state().unscreened.empty();
  }
  if (in_bad_fork()) {
    return {};  // They are the parent's.
  }
  std::erase_if(unscreened, [&](const Finding& each) { return is_repeated_in(findings, each); });
  for (Finding& finding : unscreened) {
    finding.later.site = finding.later.site == Site::kUnknown ? now : finding.later.site;
  }
  std::ranges::copy(screen(unscreened), std::back_inserter(findings));
  return findings;
}

bool has_findings() noexcept {
  return findings_wait.load(std::memory_order_relaxed);
}

bool any_download() noexcept {
  return downloads_pending.load(std::memory_order_relaxed);
}

bool has_download_to(check::Range bytes) {
  const Lock lock;
  return state().downloads.overlaps(bytes);
}

bool is_dropped_download(check::StreamIndex stream, check::Tick tick) {
  const Lock lock;
  const std::map<check::Tick, Fate>& fates = state().fates[stream];
  const auto found = fates.find(tick);
  return found != fates.end() && found->second == Fate::kDropped;
}

void complete(const check::Clock& done) {
  const Lock lock;
  for (auto& [stream, fates] : state().fates) {
    fates.erase(fates.begin(), fates.upper_bound(done[stream]));
  }
  state().downloads.complete(done);
  state().uploads.complete(done);
  after_change();
}

void freed(check::Range block) {
  const Lock lock;
  settle_downloads(block, Fate::kDropped);
  state().downloads.remove(block);
  state().uploads.remove(block);
  after_change();
}

void stop_watching_downloads() {
  const Lock lock;
  state().downloads.remove({.begin = 0, .end = check::kNowhere});
  after_change();
}

RunningOp::RunningOp(const Entry& entry) {
  const Lock lock;
  entry_ = state().running.insert(state().running.end(), entry);
}

RunningOp::~RunningOp() {
  const Lock lock;
  state().running.erase(entry_);
}

}  // namespace foothill::runtime::races::pinned_copies

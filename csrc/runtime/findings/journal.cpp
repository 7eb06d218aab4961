#include "runtime/findings/journal.h"

#include <c10/util/StringUtil.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <iomanip>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::runtime::journal {
namespace {

constexpr auto kKindNames = std::to_array<const char*>(
    {"refusal", "difference", "race", "fallback", "op", "synchronization", "unjudged", "known",
     "hazard", "uncomputed", "computed", "elsewhere", "ai_cpu"});

std::string number_field(std::uint64_t number) {
  constexpr std::size_t kDigits = 20;
  const std::string digits = std::to_string(number);
  return std::string(kDigits - digits.size(), '0') + digits + '\t';
}

/// As in CSV: between quotes, and with each quote doubled.
auto text_field(std::string_view text) {
  return std::quoted(text, '"', '"');
}

/// A line of `file:line` for each place that is known.
std::string lines_of(std::span<const SourceLine> places) {
  std::string text;
  for (const SourceLine& place : places) {
    text += place.file.empty() ? "" : c10::str(place.file, ':', place.line, '\n');
  }
  return text;
}

class JournalFile {
 public:
  JournalFile() = default;
  JournalFile(const JournalFile&) = delete;
  JournalFile& operator=(const JournalFile&) = delete;
  ~JournalFile() { close(); }

  void restart_in(std::string folder) {
    close();
    folder_ = std::move(folder);
    size_ = 0;
    failed_ = false;
  }
  const std::string& folder() const { return folder_; }

  /// Returns where the line starts.
  off_t append(const std::string& line) {
    const off_t start = size_;
    write_at(start, line);
    size_ += static_cast<off_t>(line.size());
    return start;
  }

  /// A journal that cannot be written must not stop the program.
  void write_at(off_t offset, const std::string& text) {
    if (failed_) {
      return;
    }
    if (descriptor_ < 0) {
      std::string path = c10::str(folder_, '/', ::getpid(), "-XXXXXX");
      descriptor_ = ::mkostemp(path.data(), O_CLOEXEC);
    }
    errno = descriptor_ < 0 ? errno : ENOSPC;  // A short write sets none.
    if (descriptor_ < 0 ||
        !std::cmp_equal(::pwrite(descriptor_, text.data(), text.size(), offset), text.size())) {
      failed_ = true;
      std::fprintf(stderr, "foothill: the report will be incomplete. Cannot write in %s: %s\n",
                   folder_.c_str(), std::strerror(errno));
      ::unlink((folder_ + "/complete").c_str());
    }
  }

 private:
  void close() {
    if (descriptor_ >= 0) {
      ::close(std::exchange(descriptor_, -1));
    }
  }

  std::string folder_;
  int descriptor_ = -1;
  off_t size_ = 0;
  bool failed_ = false;
};

/// Where an entry is in the file, and how often it has occurred.
struct Tally {
  off_t offset;
  std::uint64_t count;
};

/// The highest use of a card's memory in the current interval, which lasts until `end`.
struct Sample {
  off_t offset = 0;
  std::int64_t first = 0;
  std::int64_t end = 0;
  std::size_t allocated = 0;
  std::size_t reserved = 0;
};

struct Journal {
  JournalFile file;
  std::map<std::tuple<Site, Kind, std::string, std::string>, Tally, std::less<>> tallies;
  std::map<int, Sample> samples;
  std::string test;

  void restart_in(std::string folder) {
    file.restart_in(std::move(folder));
    tallies.clear();
    samples.clear();
  }
};

std::atomic<bool> journal_is_on = false;
std::atomic<bool> journal_is_for_report = false;

Journal& the_journal() {
  static auto& instance = []() -> Journal& {
    ::pthread_atfork(nullptr, nullptr,
                     [] { the_journal().restart_in(the_journal().file.folder()); });
    return immortal<Journal>();
  }();
  return instance;
}

bool wants(Kind kind) {
  return kind == Kind::kOp || kind == Kind::kSynchronization ? is_for_report() : is_on();
}

}  // namespace

void write_to(std::string folder, bool for_report) {
  const Lock lock;
  journal_is_on = !folder.empty();
  journal_is_for_report = journal_is_on && for_report;
  the_journal().restart_in(std::move(folder));
}

bool is_on() noexcept {
  return journal_is_on.load(std::memory_order_relaxed);
}

bool is_for_report() noexcept {
  return journal_is_for_report.load(std::memory_order_relaxed);
}

void set_test(std::string test) {
  const Lock lock;
  the_journal().test = std::move(test);
  // Each test gets entries of its own. Ops are too many for that, and keep their first test.
  std::erase_if(the_journal().tallies,
                [](const auto& entry) { return std::get<Kind>(entry.first) != Kind::kOp; });
}

void note(Kind kind, std::string_view op, std::string_view detail, Site site,
          std::string_view other) {
  if (!wants(kind)) {
    return;
  }
  if (kind != Kind::kOp) {  // Those are too many.
    site = interpreter().with_callers(site);
  }
  Journal& journal = the_journal();
  {
    const Lock lock;
    const auto found = journal.tallies.find(std::tuple(site, kind, op, detail));
    if (found != journal.tallies.end()) {
      journal.file.write_at(found->second.offset, number_field(++found->second.count));
      return;
    }
  }
  const SourceLine source = interpreter().locate(site);
  const Callers callers = interpreter().callers(site);
  const Lock lock;
  const std::string line = c10::str(
      number_field(1), kKindNames.at(static_cast<std::size_t>(kind)), '\t', text_field(op), '\t',
      text_field(source.file), '\t', source.line, '\t', text_field(detail), '\t', text_field(other),
      '\t', text_field(journal.test), '\t', text_field(lines_of(callers.lines)), '\t',
      text_field(lines_of({&callers.forward, 1})), '\n');
  journal.tallies.emplace(std::tuple(site, kind, op, detail),
                          Tally{.offset = journal.file.append(line), .count = 1});
}

void note(Kind kind, std::string_view op, std::string_view detail) {
  if (wants(kind)) {
    note(kind, op, detail, interpreter().current_site());
  }
}

void note(const MemoryUse& use) {
  const std::int64_t now = std::chrono::duration_cast<std::chrono::milliseconds>(
                               std::chrono::system_clock::now().time_since_epoch())
                               .count();
  const Lock lock;
  Journal& journal = the_journal();
  Sample& sample = journal.samples[use.device];
  if (now >= sample.end) {
    // The intervals grow with the run, so that a day takes only some three thousand lines.
    const std::int64_t first = sample.first == 0 ? now : sample.first;
    const std::string line = c10::str(number_field(use.allocated), number_field(use.reserved),
                                      "memory\t", use.device, '\t', use.capacity, '\t', now, '\n');
    sample = {.offset = journal.file.append(line),
              .first = first,
              .end = now + std::max<std::int64_t>(5, (now - first) / 256),
              .allocated = use.allocated,
              .reserved = use.reserved};
  } else if (use.allocated > sample.allocated || use.reserved > sample.reserved) {
    sample.allocated = std::max(sample.allocated, use.allocated);
    sample.reserved = std::max(sample.reserved, use.reserved);
    journal.file.write_at(sample.offset,
                          number_field(sample.allocated) + number_field(sample.reserved));
  }
}

}  // namespace foothill::runtime::journal

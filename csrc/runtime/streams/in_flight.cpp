#include "runtime/streams/in_flight.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <ranges>
#include <utility>
#include <vector>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::runtime::in_flight {

struct Entry {
  c10::Stream stream;
  std::uint64_t serial;
  std::shared_ptr<Job> job;
};

namespace {

std::atomic<bool> any_entry = false;

/// Oldest first. The caller holds the lock.
std::vector<Mark>& unsettled() {
  static auto& entries = immortal<std::vector<Mark>>();
  std::erase_if(entries, [](const Mark& entry) { return entry->job->is_settled(); });
  any_entry = !entries.empty();
  return entries;
}

std::vector<std::shared_ptr<Job>> jobs_up_to(const Mark& mark) {
  std::vector<std::shared_ptr<Job>> jobs;
  if (mark) {
    const Lock lock;
    for (const Mark& entry : unsettled()) {
      if (entry->stream == mark->stream && entry->serial < mark->serial) {
        jobs.push_back(entry->job);
      }
    }
    jobs.push_back(mark->job);
  }
  return jobs;
}

}  // namespace

void add(c10::Stream stream, std::shared_ptr<Job> job) {
  static std::uint64_t added = 0;
  const Lock lock;
  unsettled().push_back(
      std::make_shared<Entry>(Entry{.stream = stream, .serial = ++added, .job = std::move(job)}));
  any_entry = true;
}

Mark end_of(c10::Stream stream) {
  if (!any_entry) {
    return nullptr;
  }
  const Lock lock;
  const auto entries = unsettled() | std::views::reverse;
  const auto last = std::ranges::find_if(
      entries, [stream](const Mark& entry) { return entry->stream == stream; });
  return last == entries.end() ? nullptr : *last;
}

bool is_done(const Mark& mark) {
  return std::ranges::all_of(jobs_up_to(mark), &Job::is_done);
}

void wait(const Mark& mark) {
  std::ranges::for_each(jobs_up_to(mark), &Job::wait);
}

void wait_quietly(const Mark& mark) {
  std::ranges::for_each(jobs_up_to(mark), &Job::wait_quietly);
}

void raise_failure(const Mark& mark) {
  std::ranges::for_each(jobs_up_to(mark), &Job::raise_failure);
}

}  // namespace foothill::runtime::in_flight

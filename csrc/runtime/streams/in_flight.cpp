#include "runtime/streams/in_flight.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <unordered_map>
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

/// How many entries the queues hold together.
std::atomic<std::size_t> entries_queued = 0;

/// A stream's jobs, oldest first. The first and the last are not settled. Only the ends are
/// trimmed, so that a call costs the same however many are in flight. The caller holds the lock.
std::deque<Mark>& queue_of(c10::Stream stream) {
  static auto& queues = immortal<std::unordered_map<c10::Stream, std::deque<Mark>>>();
  std::deque<Mark>& queue = queues[stream];
  for (; !queue.empty() && queue.front()->job->is_settled(); --entries_queued) {
    queue.pop_front();
  }
  for (; !queue.empty() && queue.back()->job->is_settled(); --entries_queued) {
    queue.pop_back();
  }
  return queue;
}

std::vector<std::shared_ptr<Job>> jobs_up_to(const Mark& mark) {
  std::vector<std::shared_ptr<Job>> jobs;
  if (mark) {
    const Lock lock;
    for (const Mark& entry : queue_of(mark->stream)) {
      if (entry->serial >= mark->serial) {
        break;
      }
      if (!entry->job->is_settled()) {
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
  queue_of(stream).push_back(
      std::make_shared<Entry>(Entry{.stream = stream, .serial = ++added, .job = std::move(job)}));
  ++entries_queued;
}

Mark end_of(c10::Stream stream) {
  if (entries_queued == 0) {
    return nullptr;
  }
  const Lock lock;
  const std::deque<Mark>& queue = queue_of(stream);
  return queue.empty() ? nullptr : queue.back();
}

bool is_done(const Mark& mark) {
  return !mark || (mark->job->is_done() && std::ranges::all_of(jobs_up_to(mark), &Job::is_done));
}

std::vector<std::shared_ptr<Job>> unfinished(const Mark& mark) {
  std::vector<std::shared_ptr<Job>> jobs = jobs_up_to(mark);
  std::erase_if(jobs, [](const auto& job) { return job->is_done(); });
  return jobs;
}

void wait(const Mark& mark) {
  std::ranges::for_each(jobs_up_to(mark), &Job::wait);
}

bool wait_a_while(const Mark& mark) {
  return std::ranges::all_of(jobs_up_to(mark), &Job::wait_a_while);
}

void wait_quietly(const Mark& mark) {
  std::ranges::for_each(jobs_up_to(mark), &Job::wait_quietly);
}

void raise_failure(const Mark& mark) {
  std::ranges::for_each(jobs_up_to(mark), &Job::raise_failure);
}

}  // namespace foothill::runtime::in_flight

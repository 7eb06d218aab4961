#include "check/downloads.h"

#include <algorithm>
#include <utility>

namespace foothill::check {
namespace {

std::byte shown_for(std::byte value, const std::optional<Poison>& poison) {
  if (!poison) {
    return value;
  }
  if (poison->negate) {
    return value == std::byte{0} ? std::byte{1} : std::byte{0};
  }
  return std::byte{poison->byte};
}

}  // namespace

void Downloads::add(Download download) {
  const Range bytes = download.transfer.bytes;
  watch(bytes, std::make_shared<const Download>(std::move(download)));
}

void Downloads::watch(Range bytes, const std::shared_ptr<const Download>& download) {
  if (bytes.empty()) {
    return;
  }
  const Address end = bytes.end == download->block_end ? round_up_to_page(bytes.end) : bytes.end;
  const Range pages = whole_pages_in({.begin = bytes.begin, .end = end});
  auto guard = pages.empty() ? nullptr : PageGuard::create(pages, download->on_access);
  const Range guarded = guard ? pages.intersection(bytes) : Range{bytes.end, bytes.end};
  if (guard) {
    insert({.bytes = guarded, .download = download, .guard = std::move(guard), .saved = {}});
  }
  for (const Range rest : {Range{bytes.begin, guarded.begin}, Range{guarded.end, bytes.end}}) {
    if (rest.empty()) {
      continue;
    }
    const std::span<std::byte> memory = rest.memory();
    insert({.bytes = rest,
            .download = download,
            .guard = nullptr,
            .saved = {memory.begin(), memory.end()}});
    std::ranges::transform(memory, memory.begin(),
                           [&](std::byte value) { return shown_for(value, download->poison); });
  }
}

void Downloads::insert(Segment segment) {
  order_.insert(segment.download->transfer, segment.bytes);
  const Address end = segment.bytes.end;
  by_end_.emplace(end, std::move(segment));
}

Downloads::Segments::iterator Downloads::erase(Segments::iterator segment) {
  reveal(segment->second);
  order_.erase(segment->second.download->transfer, segment->second.bytes);
  return by_end_.erase(segment);
}

void Downloads::reveal(Segment& segment) {
  segment.guard.reset();
  const std::vector<std::byte> saved = std::exchange(segment.saved, {});
  const std::span<std::byte> memory = segment.bytes.memory();
  std::optional<Range> changed;
  for (std::size_t index = 0; index < saved.size(); ++index) {
    if (memory[index] == shown_for(saved[index], segment.download->poison)) {
      memory[index] = saved[index];
    } else {
      const Address address = segment.bytes.begin + static_cast<Address>(index);
      changed = {.begin = changed ? changed->begin : address, .end = address + 1};
    }
  }
  if (changed) {
    overwritten_.push_back({.download = segment.download->transfer, .bytes = *changed});
  }
}

void Downloads::remove(Range bytes) {
  std::vector<std::pair<Range, std::shared_ptr<const Download>>> remainders;
  for (auto segment = by_end_.upper_bound(bytes.begin);
       segment != by_end_.end() && segment->second.bytes.begin < bytes.end;
       segment = erase(segment)) {
    const auto& [range, download, guard, saved] = segment->second;
    remainders.emplace_back(Range{.begin = range.begin, .end = bytes.begin}, download);
    remainders.emplace_back(Range{.begin = bytes.end, .end = range.end}, download);
  }
  for (const auto& [range, download] : remainders) {
    watch(range, download);
  }
}

void Downloads::complete(const Clock& done) {
  for (const CompletionOrder::Entry& entry : order_.covered_by(done)) {
    erase(by_end_.find(entry.bytes.end));
  }
}

std::vector<Downloads::Touched> Downloads::touch(const Footprint& bytes, Coverage coverage) {
  std::vector<Touched> touched;
  if (coverage == Coverage::kSome && !covers(bytes)) {
    return touched;
  }
  const Range hull = bytes.hull();
  const Download* previous = nullptr;
  for (auto entry = by_end_.upper_bound(hull.begin);
       entry != by_end_.end() && entry->second.bytes.begin < hull.end; ++entry) {
    Segment& segment = entry->second;
    const Address first = bytes.first_from(segment.bytes.begin);
    if (first >= segment.bytes.end) {
      continue;
    }
    reveal(segment);
    const Address end = std::min(hull.end, segment.bytes.end);
    if (std::exchange(previous, segment.download.get()) == segment.download.get()) {
      touched.back().bytes.end = end;
    } else {
      touched.push_back(
          {.download = segment.download->transfer, .bytes = {.begin = first, .end = end}});
    }
  }
  return touched;
}

std::vector<Transfer> Downloads::overlapping(Range bytes) const {
  std::vector<Transfer> found;
  for (auto entry = by_end_.upper_bound(bytes.begin);
       entry != by_end_.end() && entry->second.bytes.begin < bytes.end; ++entry) {
    found.push_back(entry->second.download->transfer);
  }
  return found;
}

bool Downloads::covers(const Footprint& bytes) const {
  for (Address next = bytes.run().begin; next != kNowhere;) {
    const auto segment = by_end_.upper_bound(next);
    if (segment == by_end_.end() || next < segment->second.bytes.begin) {
      return false;
    }
    next = bytes.first_from(segment->first);
  }
  return true;
}

std::vector<Downloads::Touched> Downloads::take_overwritten() {
  return std::exchange(overwritten_, {});
}

bool Downloads::overlaps(Range bytes) const {
  const auto segment = by_end_.upper_bound(bytes.begin);
  return segment != by_end_.end() && segment->second.bytes.begin < bytes.end;
}

std::optional<std::vector<std::byte>> Downloads::device_view(Range bytes) const {
  if (!overlaps(bytes)) {
    return std::nullopt;
  }
  std::vector<std::byte> view(bytes.end - bytes.begin);
  const auto place = [&](Address address) { return view.data() + (address - bytes.begin); };
  Address copied = bytes.begin;
  const auto copy_from_memory = [&](Address end) {
    std::ranges::copy(Range{.begin = copied, .end = end}.memory(), place(copied));
  };
  for (auto entry = by_end_.upper_bound(bytes.begin);
       entry != by_end_.end() && entry->second.bytes.begin < bytes.end; ++entry) {
    const Segment& segment = entry->second;
    const Range shared = segment.bytes.intersection(bytes);
    if (!segment.guard && segment.saved.empty()) {
      continue;
    }
    copy_from_memory(shared.begin);
    if (segment.guard) {
      segment.guard->read(shared, place(shared.begin));
    } else {
      std::copy_n(segment.saved.begin() + (shared.begin - segment.bytes.begin),
                  shared.end - shared.begin, place(shared.begin));
    }
    copied = shared.end;
  }
  copy_from_memory(bytes.end);
  return view;
}

}  // namespace foothill::check

#include "runtime/memory/block_cache.h"

#include <algorithm>
#include <bit>
#include <unordered_set>
#include <utility>

namespace foothill::runtime {
namespace {

using c10::CachingAllocator::Stat;
using c10::CachingAllocator::StatArray;
using c10::CachingAllocator::StatType;

// Source: Ascend/pytorch, torch_npu/csrc/core/npu/NPUCachingAllocator.cpp.
constexpr std::size_t kGranule = 512;
constexpr std::size_t kLargestSmallBlock = kMiB;
constexpr std::size_t kSmallSegment = 2 * kMiB;
constexpr std::size_t kOwnSegmentFrom = 10 * kMiB;
constexpr std::size_t kSegmentGranule = 2 * kMiB;

std::size_t round_up(std::size_t size, std::size_t granule) {
  return (size + granule - 1) / granule * granule;
}

void change(Stat& stat, std::int64_t amount) {
  if (amount >= 0) {
    stat.increase(amount);
  } else {
    stat.decrease(-amount);
  }
}

void change(StatArray& stats, const Segment& segment, std::int64_t amount) {
  const StatType pool = segment.small ? StatType::SMALL_POOL : StatType::LARGE_POOL;
  change(stats[static_cast<std::size_t>(StatType::AGGREGATE)], amount);
  change(stats[static_cast<std::size_t>(pool)], amount);
}

std::int64_t signed_size(std::size_t size) {
  return static_cast<std::int64_t>(size);
}

bool is_free(const Block* block) {
  return block != nullptr && block->state == Block::State::kFree;
}

bool is_inactive(const Block* block) {
  return is_free(block) || (block != nullptr && block->state == Block::State::kLent);
}

}  // namespace

BlockCache::BlockCache(const AllocatorSettings& settings) {
  set_settings(settings);
}

void BlockCache::set_settings(const AllocatorSettings& settings) {
  settings_ = settings;
  stats_.max_split_size = signed_size(settings.max_split_size);
}

std::size_t BlockCache::block_size(std::size_t bytes) const {
  const std::size_t size = bytes + settings_.padding;
  const std::size_t interval = std::bit_width(size / (2 * kMiB));
  const std::size_t divisions =
      settings_.divisions[std::min(interval, settings_.divisions.size() - 1)];
  if (divisions > 1 && size > kGranule * divisions) [[unlikely]] {
    return round_up(size, std::bit_floor(size) / divisions);
  }
  return round_up(size, kGranule);
}

std::size_t BlockCache::page_for(std::size_t bytes) const {
  return block_size(bytes) <= kLargestSmallBlock ? kSmallSegment : settings_.expandable_page;
}

std::size_t BlockCache::segment_size(std::size_t bytes) const {
  const std::size_t size = block_size(bytes);
  if (size <= kLargestSmallBlock) {
    return kSmallSegment;
  }
  return size < kOwnSegmentFrom ? settings_.large_segment_size : round_up(size, kSegmentGranule);
}

void BlockCache::add_segment(void* data, std::size_t bytes, c10::Stream stream, PoolIndex pool) {
  Segment& segment = segments_.emplace_back(Segment{.data = static_cast<char*>(data),
                                                    .size = bytes,
                                                    .stream = stream,
                                                    .pool = pool,
                                                    .small = bytes == kSmallSegment,
                                                    .serial = ++segments_added_});
  insert(new_block({.segment = &segment, .data = segment.data, .size = bytes}));
  count_segment(segment, 1);
  ++stats_.num_device_alloc;
}

void BlockCache::for_each_idle_segment(c10::function_ref<bool(const Segment&)> visit) {
  for (auto segment = segments_.begin(); segment != segments_.end();) {
    Block whole{.segment = &*segment, .data = segment->data, .size = segment->size};
    const auto found = free_list(segment->small).find(entry(whole));
    if (segment->page == 0 && found != free_list(segment->small).end() && visit(*segment)) {
      spare_blocks_.push_back(found->block);
      erase(whole);
      count_segment(*segment, -1);
      ++stats_.num_device_free;
      segment = segments_.erase(segment);
    } else {
      ++segment;
    }
  }
}

std::vector<const Segment*> BlockCache::oversize_segments_for(std::size_t bytes, c10::Stream stream,
                                                              PoolIndex pool) {
  std::vector<const Segment*> idle;
  for_each_idle_segment([&](const Segment& segment) {
    if (segment.size >= settings_.max_split_size && segment.stream == stream &&
        segment.pool == pool) {
      idle.push_back(&segment);
    }
    return false;
  });
  std::ranges::sort(idle, {},
                    [](const Segment* each) { return std::pair(each->size, each->serial); });
  // The smallest that is enough, or else the largest ones until they are.
  const std::size_t wanted = std::max(block_size(bytes), settings_.max_split_size);
  if (const auto enough = std::ranges::lower_bound(idle, wanted, {}, &Segment::size);
      enough != idle.end()) {
    return {*enough};
  }
  std::vector<const Segment*> chosen;
  for (std::size_t sum = 0; sum < wanted && !idle.empty(); idle.pop_back()) {
    sum += chosen.emplace_back(idle.back())->size;
  }
  return chosen;
}

bool BlockCache::contains(const void* data, std::size_t bytes) const {
  const char* const end = static_cast<const char*>(data) + bytes;
  const auto encloses = [=](const Segment& segment) {
    return data >= segment.data && end <= segment.data + segment.size;
  };
  const auto overlaps = [=](const auto& gap) {
    return data < gap.second->data + gap.second->size && end > gap.second->data;
  };
  return std::ranges::any_of(segments_, encloses) && std::ranges::none_of(gaps_, overlaps);
}

std::vector<const Block*> BlockCache::blocks() const {
  const std::unordered_set<const Block*> spare(spare_blocks_.begin(), spare_blocks_.end());
  std::vector<const Block*> in_use;
  for (const Block& block : blocks_) {
    if (!spare.contains(&block)) {
      in_use.push_back(&block);
    }
  }
  std::ranges::sort(in_use, {}, &Block::data);
  return in_use;
}

Block* BlockCache::take(std::size_t bytes, c10::Stream stream, PoolIndex pool) {
  const std::size_t size = block_size(bytes);
  const bool small = size <= kLargestSmallBlock;
  const Key wanted{
      .pool = pool, .stream = stream.id(), .size = size, .segment = 0, .data = nullptr};
  const auto found = choose(free_list(small), wanted);
  if (found == free_list(small).end()) {
    return nullptr;
  }
  Block* block = found->block;
  const bool oversize = size >= settings_.max_split_size;
  const bool fresh_fit = block->size == segment_size(bytes);
  if (!fresh_fit && block->size >= (oversize ? size + settings_.max_non_split_rounding
                                             : settings_.max_split_size)) {
    return nullptr;
  }
  spare_nodes_.push_back(free_list(small).extract(found));

  if (settings_.expandable && size >= kSegmentGranule && settings_.alignment > 0) {
    const auto offset = static_cast<std::size_t>(block->data - block->segment->data);
    const std::size_t skipped = round_up(offset, settings_.alignment) - offset;
    if (skipped > 0 && skipped + size <= block->size) {
      Block& aligned = split(*block, skipped);
      insert(*block);
      block = &aligned;
    }
  }
  const std::size_t rest = block->size - size;
  if (small || settings_.expandable ? rest >= kGranule : !oversize && rest > kLargestSmallBlock) {
    insert(split(*block, size));
  }
  block->requested = bytes;
  block->state = Block::State::kLent;
  return block;
}

BlockCache::FreeList::iterator BlockCache::choose(FreeList& list, const Key& wanted) const {
  const auto serves = [&](FreeList::iterator entry) {
    return entry != list.end() && entry->key.pool == wanted.pool &&
           entry->key.stream == wanted.stream;
  };
  // A block that could grow counts as that large, so it is the last choice.
  const auto reach = [](FreeList::iterator entry) {
    const Block* const next = entry->block->next;
    return entry->block->size +
           (next != nullptr && next->state == Block::State::kUnmapped ? next->size : 0);
  };
  auto found = list.lower_bound({.key = wanted, .block = nullptr});
  for (; serves(found); ++found) {
    if (found->block->segment->page == 0) {
      return found;
    }
    const auto next = std::next(found);
    if (settings_.expandable && (!serves(next) || reach(next) >= reach(found))) {
      return found;
    }
  }
  return list.end();
}

Block& BlockCache::split(Block& block, std::size_t size) {
  Block& tail = new_block({.segment = block.segment,
                           .data = block.data + size,
                           .size = block.size - size,
                           .state = block.state,
                           .previous = &block,
                           .next = block.next});
  if (tail.next != nullptr) {
    tail.next->previous = &tail;
  }
  block.next = &tail;
  block.size = size;
  return tail;
}

void BlockCache::allocate(Block& block) {
  block.state = Block::State::kAllocated;
  count_active(block, 1);
  count_allocated(block, 1);
}

void BlockCache::free(Block& block) {
  block.state = Block::State::kHeld;
  count_allocated(block, -1);
}

void BlockCache::recycle(Block& block) {
  if (block.state == Block::State::kHeld) {
    count_active(block, -1);
  }
  block.state = Block::State::kFree;
  if (is_free(block.next)) {
    erase(*block.next);
    absorb_next(block);
  }
  Block* merged = &block;
  if (is_free(block.previous)) {
    merged = block.previous;
    erase(*merged);
    absorb_next(*merged);
  }
  insert(*merged);
}

BlockCache::Entry BlockCache::entry(Block& block) {
  return {.key = {.pool = block.segment->pool,
                  .stream = block.segment->stream.id(),
                  .size = block.size,
                  .segment = block.segment->serial,
                  .data = block.data},
          .block = &block};
}

void BlockCache::insert(Block& block) {
  if (spare_nodes_.empty()) {
    free_list(block.segment->small).insert(entry(block));
    return;
  }
  spare_nodes_.back().value() = entry(block);
  free_list(block.segment->small).insert(std::move(spare_nodes_.back()));
  spare_nodes_.pop_back();
}

void BlockCache::erase(Block& block) {
  spare_nodes_.push_back(free_list(block.segment->small).extract(entry(block)));
}

Block& BlockCache::new_block(const Block& value) {
  if (spare_blocks_.empty()) {
    return blocks_.emplace_back(value);
  }
  Block& block = *spare_blocks_.back();
  spare_blocks_.pop_back();
  return block = value;
}

void BlockCache::absorb_next(Block& block) {
  Block* const absorbed = block.next;
  block.size += absorbed->size;
  block.next = absorbed->next;
  if (block.next != nullptr) {
    block.next->previous = &block;
  }
  spare_blocks_.push_back(absorbed);
}

void BlockCache::count_segment(const Segment& segment, int sign) {
  change(stats_.segment, segment, sign);
  change(stats_.reserved_bytes, segment, sign * signed_size(segment.size));
  if (segment.size >= settings_.max_split_size) {
    change(stats_.oversize_segments, sign);
  }
}

void BlockCache::count_mapped(const Segment& segment, std::int64_t bytes) {
  change(stats_.reserved_bytes, segment, bytes);
  ++(bytes > 0 ? stats_.num_device_alloc : stats_.num_device_free);
}

void BlockCache::count_active(const Block& block, int sign) {
  Segment& segment = *block.segment;
  change(stats_.active, segment, sign);
  change(stats_.active_bytes, segment, sign * signed_size(block.size));
  change(stats_.requested_bytes, segment, sign * signed_size(block.requested));

  if (segment.page != 0) {  // Its gaps can be unmapped, and so do not count.
    return;
  }
  // The inactive splits are the gaps between the active blocks of a segment that has any.
  const bool alone = segment.active_blocks == (sign > 0 ? 0U : 1U);
  segment.active_blocks += sign;
  const std::int64_t gaps =
      (is_inactive(block.previous) ? 1 : 0) + (is_inactive(block.next) ? 1 : 0) - (alone ? 0 : 1);
  const std::int64_t gap_bytes = signed_size(alone ? segment.size : 0) - signed_size(block.size);
  change(stats_.inactive_split, segment, sign * gaps);
  change(stats_.inactive_split_bytes, segment, sign * gap_bytes);
}

void BlockCache::count_allocated(const Block& block, int sign) {
  change(stats_.allocation, *block.segment, sign);
  change(stats_.allocated_bytes, *block.segment, sign * signed_size(block.size));
  if (block.size >= settings_.max_split_size) {
    change(stats_.oversize_allocations, sign);
  }
}

}  // namespace foothill::runtime

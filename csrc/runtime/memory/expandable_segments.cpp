// The part of BlockCache that maps and unmaps. See Note [Expandable segments].
// Source: Ascend/pytorch, torch_npu/csrc/core/npu/NPUCachingAllocator.cpp.

#include <algorithm>

#include "runtime/memory/block_cache.h"

namespace foothill::runtime {
namespace {

bool is_in(const Block* block, Block::State state) {
  return block != nullptr && block->state == state;
}

std::size_t whole_pages(std::size_t bytes, std::size_t page) {
  return (bytes + page - 1) / page * page;
}

std::pair<std::uint64_t, const char*> place_of(const Block& gap) {
  return {gap.segment->serial, gap.data};
}

}  // namespace

std::vector<BlockCache::Extension> BlockCache::extensions_for(std::size_t bytes, c10::Stream stream,
                                                              PoolIndex pool) const {
  using enum Block::State;
  const std::size_t size = block_size(bytes);
  for (const auto& [place, gap] : gaps_) {
    const Segment& segment = *gap->segment;
    if (segment.stream != stream || segment.pool != pool || segment.page != page_for(bytes)) {
      continue;
    }
    std::vector<Extension> extensions;
    std::size_t found = is_in(gap->previous, kFree) ? gap->previous->size : 0;
    for (Block* block = gap; found < size && (is_in(block, kFree) || is_in(block, kUnmapped));
         block = block->next) {
      if (block->state == kUnmapped) {
        const std::size_t needed = std::min(block->size, whole_pages(size - found, segment.page));
        extensions.push_back({.gap = block, .bytes = needed});
        found += needed;
      } else {
        found += block->size;
      }
    }
    if (found >= size) {
      return extensions;
    }
  }
  return {};
}

std::size_t BlockCache::expandable_size(std::size_t bytes, std::size_t capacity) const {
  return whole_pages(std::max(capacity + (capacity / 8), block_size(bytes)), page_for(bytes));
}

void BlockCache::add_expandable_segment(void* data, std::size_t size, std::size_t bytes,
                                        c10::Stream stream, PoolIndex pool) {
  Segment& segment = segments_.emplace_back(Segment{.data = static_cast<char*>(data),
                                                    .size = size,
                                                    .stream = stream,
                                                    .pool = pool,
                                                    .small = block_size(bytes) <= kMiB,
                                                    .serial = ++segments_added_,
                                                    .page = page_for(bytes)});
  Block& gap = new_block(
      {.segment = &segment, .data = segment.data, .size = size, .state = Block::State::kUnmapped});
  gaps_.emplace(place_of(gap), &gap);
}

void BlockCache::map(Extension extension) {
  Block& block = *extension.gap;
  gaps_.erase(place_of(block));
  if (extension.bytes < block.size) {
    Block& rest = split(block, extension.bytes);
    gaps_.emplace(place_of(rest), &rest);
  }
  count_mapped(*block.segment, static_cast<std::int64_t>(block.size));
  recycle(block);
}

void BlockCache::unmap_idle_pages(
    c10::function_ref<bool(const Segment&, char* data, std::size_t bytes)> unmap,
    c10::function_ref<void(const Segment&)> release) {
  using enum Block::State;
  std::vector<Block*> idle;
  for (const FreeList& list : free_lists_) {
    for (const Entry& entry : list) {
      if (entry.block->segment->page != 0) {
        idle.push_back(entry.block);
      }
    }
  }
  for (Block* block : idle) {
    const Segment& segment = *block->segment;
    const auto offset = static_cast<std::size_t>(block->data - segment.data);
    const std::size_t begin = whole_pages(offset, segment.page);
    const std::size_t end = (offset + block->size) / segment.page * segment.page;
    if (begin >= end || !unmap(segment, segment.data + begin, end - begin)) {
      continue;
    }
    erase(*block);
    if (begin > offset) {
      Block& pages = split(*block, begin - offset);
      insert(*block);
      block = &pages;
    }
    if (block->size > end - begin) {
      insert(split(*block, end - begin));
    }
    count_mapped(segment, -static_cast<std::int64_t>(block->size));
    block->state = kUnmapped;
    if (is_in(block->next, kUnmapped)) {
      gaps_.erase(place_of(*block->next));
      absorb_next(*block);
    }
    if (is_in(block->previous, kUnmapped)) {
      absorb_next(*block->previous);
    } else {
      gaps_.emplace(place_of(*block), block);
    }
  }
  std::erase_if(gaps_, [&](const auto& entry) {
    const Segment* const segment = entry.second->segment;
    if (entry.second->size < segment->size) {
      return false;
    }
    release(*segment);
    spare_blocks_.push_back(entry.second);
    segments_.remove_if([segment](const Segment& each) { return &each == segment; });
    return true;
  });
}

bool BlockCache::is_expandable(const void* data) const {
  return std::ranges::any_of(segments_, [data](const Segment& segment) {
    return segment.page != 0 && data >= segment.data && data < segment.data + segment.size;
  });
}

}  // namespace foothill::runtime

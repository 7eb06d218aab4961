#include "vendor_ops/cache/paged.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>
#include <c10/util/accumulate.h>

#include <algorithm>

#include "vendor_ops/framework/checks.h"

namespace foothill::vendor_ops {

PagedCache::PagedCache(const Arguments& args, std::string_view name, PlaceAxis axis) : name_(name) {
  const at::Tensor cache = args.tensor(name);
  require(args, cache.dim() >= 3, name,
          " should be a paged cache, with at least three dimensions, but its shape is ",
          cache.sizes());
  place_axis_ = axis == PlaceAxis::kSecond ? 1 : cache.dim() - 2;
  tokens_ = place_axis_ == 1 ? cache : cache.movedim(place_axis_, 1);
  require(args, block_size() > 0, "the blocks of ", name, " are empty: its shape is ",
          cache.sizes());
}

PagedCache PagedCache::for_tokens_like(const Arguments& args, std::string_view name,
                                       c10::IntArrayRef token) {
  const at::Tensor cache = args.tensor(name);
  const bool is_plain = cache.dim() < 4 || cache.sizes().slice(2) == token;
  return {args, name, is_plain ? PlaceAxis::kSecond : PlaceAxis::kLastButOne};
}

PagedCache PagedCache::nz_in_plain_shape(const Arguments& args, std::string_view name) {
  constexpr std::int64_t kTileBytes = 32;
  PagedCache cache(args, name, PlaceAxis::kSecond);
  const at::Tensor plain = cache.tokens_;
  const std::int64_t tile = kTileBytes / plain.element_size();
  require(
      args,
      plain.dim() == 4 && plain.size(2) == 1 && plain.size(3) % tile == 0 && plain.is_contiguous(),
      "in an NZ mode, ", name, " should be contiguous and [blocks, block_size, 1, a multiple of ",
      tile, "], but its shape is ", plain.sizes());
  cache.tokens_ =
      plain.view({plain.size(0), plain.size(3) / tile, plain.size(1), tile}).transpose(1, 2);
  cache.is_nz_in_plain_shape_ = true;
  return cache;
}

std::int64_t PagedCache::token_numel() const {
  return c10::multiply_integers(tokens_.sizes().slice(2));
}

void PagedCache::require_rows(const Arguments& args, std::string_view name) const {
  const at::Tensor rows = args.tensor(name);
  require(args, rows.dim() >= 2 && c10::multiply_integers(rows.sizes().slice(1)) == token_numel(),
          name, " of shape ", rows.sizes(), " does not fit ", name_, " of shape ",
          args.tensor(name_).sizes(), ", whose axis ", place_axis_,
          " counts the tokens of a block in this layout");
}

void PagedCache::store(const Arguments& args, const at::Tensor& rows,
                       c10::IntArrayRef slots) const {
  std::vector<std::int64_t> shape = tokens_.sizes().slice(1).vec();
  shape[0] = std::ssize(slots);
  const at::Tensor source = rows.reshape(shape);
  const std::int64_t capacity = blocks() * block_size();
  for (const std::int64_t slot : slots) {
    limit(args, slot < capacity, "slot ", slot, " is beyond the ", capacity, " slots of ", name_);
  }
  for (std::int64_t row = 0; row < shape[0];) {
    const std::int64_t slot = slots[row];
    std::int64_t run = 1;  // A prompt's tokens fill a block in order, and take one copy.
    if (0 <= slot && slot < capacity) {
      const std::int64_t place = slot % block_size();
      while (row + run < shape[0] && place + run < block_size() && slots[row + run] == slot + run) {
        ++run;
      }
      tokens_[slot / block_size()].narrow(0, place, run).copy_(source.narrow(0, row, run));
    }
    row += run;
  }
}

void PagedCache::load(const Arguments& args, c10::IntArrayRef table_row, std::int64_t first,
                      const at::Tensor& rows) const {
  std::vector<std::int64_t> shape = tokens_.sizes().slice(1).vec();
  const std::int64_t count = shape[0] = rows.size(0);
  require(args, count == 0 || first + count <= std::ssize(table_row) * block_size(),
          "a request has ", first + count, " tokens, but its row of the block table has only ",
          table_row.size(), " blocks of ", block_size());
  const at::Tensor target = rows.view(shape);
  for (std::int64_t row = 0; row < count;) {
    const std::int64_t block = table_row[(first + row) / block_size()];
    const std::int64_t place = (first + row) % block_size();
    const std::int64_t run = std::min(count - row, block_size() - place);
    require(args, 0 <= block && block < blocks(), "the block table names block ", block, ", but ",
            name_, " has ", blocks());
    target.narrow(0, row, run).copy_(tokens_[block].narrow(0, place, run));
    row += run;
  }
}

rules::Selection PagedCache::at_slots(c10::IntArrayRef slots) const {
  std::vector<std::int64_t> block_indices;
  std::vector<std::int64_t> places;
  for (const std::int64_t slot : slots) {
    if (0 <= slot && slot < blocks() * block_size()) {
      block_indices.push_back(slot / block_size());
      places.push_back(slot % block_size());
    }
  }
  rules::Selection selection = whole_blocks(block_indices);
  if (is_nz_in_plain_shape_) {  // The first element of each tile stands for the tile.
    const at::Tensor tiles = at::arange(tokens_.size(2)).mul_(block_size()).unsqueeze(1);
    const at::Tensor in_block = tiles.add(at::tensor(places)).mul_(tokens_.size(3));
    selection.add(1, in_block.div(token_numel(), "floor"));
    selection.add(3, in_block.remainder(token_numel()));
  } else {
    selection.add(place_axis_, at::tensor(places));
  }
  return selection;
}

void PagedCache::list_blocks(c10::IntArrayRef table_row, std::int64_t first, std::int64_t count,
                             std::vector<std::int64_t>& blocks) const {
  if (count <= 0 || first < 0) {
    return;
  }
  const std::int64_t last = std::min((first + count - 1) / block_size(), std::ssize(table_row) - 1);
  for (std::int64_t index = first / block_size(); index <= last; ++index) {
    blocks.push_back(table_row[index]);
  }
}

void limit_cache_dtype(const Arguments& args, std::string_view name) {
  limit_dtype(args, name,
              {at::kHalf, at::kFloat, at::kBFloat16, at::kChar, at::kByte, at::kShort, at::kUInt16,
               at::kInt, at::kUInt32, at::kFloat8_e5m2, at::kFloat8_e4m3fn});
}

rules::Selection whole_blocks(c10::IntArrayRef blocks) {
  rules::Selection selection;
  selection.add(0, at::tensor(blocks));
  return selection;
}

}  // namespace foothill::vendor_ops

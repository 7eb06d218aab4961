#pragma once

#include "rules/indexing.h"
#include "vendor_ops/framework/arguments.h"

namespace foothill::vendor_ops {

/// Note [Paged caches]
/// A paged cache keeps the keys or values of all requests in blocks of equally many tokens. A
/// token's slot is `block * block_size + place`. A request's row of the block table lists its
/// blocks in order.
///
/// The block is always the first axis. The place is the second, as in `[blocks, block_size, heads,
/// width]`, or the last but one, as in `[blocks, heads, block_size, width]` and in the NZ layout
/// `[blocks, heads * width / 16, block_size, 16]`. The other axes hold the token, in order.
class PagedCache {
 public:
  enum class PlaceAxis : std::uint8_t { kSecond, kLastButOne };

  PagedCache() = default;
  /// `name` is the argument, for errors.
  PagedCache(const Arguments& args, std::string_view name, PlaceAxis axis);
  /// For an op that is not told the layout: NZ, unless the last two axes are those of `token`.
  static PagedCache for_tokens_like(const Arguments& args, std::string_view name,
                                    c10::IntArrayRef token);
  /// For a contiguous cache of shape `[blocks, block_size, 1, width]` whose bytes are laid out as
  /// NZ.
  static PagedCache nz_in_plain_shape(const Arguments& args, std::string_view name);

  bool defined() const { return tokens_.defined(); }
  std::int64_t blocks() const { return tokens_.size(0); }
  std::int64_t block_size() const { return tokens_.size(1); }
  std::int64_t token_numel() const;
  /// A view with the block first and the place second.
  const at::Tensor& tokens() const { return tokens_; }

  /// Throws unless each row of the tensor with that name has as many elements as a token here.
  void require_rows(const Arguments& args, std::string_view name) const;

  /// Writes each of `rows` to its slot. A negative slot marks padding, and is skipped.
  void store(const Arguments& args, const at::Tensor& rows, c10::IntArrayRef slots) const;
  /// Fills the contiguous `rows` with a request's tokens from `first` on, converting the dtype.
  void load(const Arguments& args, c10::IntArrayRef table_row, std::int64_t first,
            const at::Tensor& rows) const;

  /// The elements that `store` writes.
  rules::Selection at_slots(c10::IntArrayRef slots) const;
  /// Appends the blocks that `load` reads for `count` tokens.
  void list_blocks(c10::IntArrayRef table_row, std::int64_t first, std::int64_t count,
                   std::vector<std::int64_t>& blocks) const;

 private:
  std::string_view name_;
  at::Tensor tokens_;
  std::int64_t place_axis_ = 1;
  bool is_nz_in_plain_shape_ = false;
};

/// Refuses a dtype that the ops which copy tokens to or from a cache do not take.
void limit_cache_dtype(const Arguments& args, std::string_view name);

/// All elements of these blocks of a cache.
rules::Selection whole_blocks(c10::IntArrayRef blocks);

/// The values of a block table.
class BlockTable {
 public:
  BlockTable() = default;
  explicit BlockTable(const at::Tensor& table)
      : entries_(to_integers(table)), columns_(table.size(1)) {}

  c10::IntArrayRef row(std::int64_t request) const {
    return c10::IntArrayRef(entries_).slice(request * columns_, columns_);
  }

 private:
  std::vector<std::int64_t> entries_;
  std::int64_t columns_ = 0;
};

}  // namespace foothill::vendor_ops

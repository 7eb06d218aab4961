#include "ops/host/indexed.h"

#include <ATen/ExpandUtils.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "ops/access.h"
#include "runtime/races/tracker.h"
#include "runtime/streams/capture.h"

namespace foothill::ops {
namespace {

using Extent = Plan::Argument::Extent;

// Following an index costs more than the op spends on it. Beyond these counts, an op is only known
// to touch its tensor somewhere. The first is for programs that have yet to use a second stream.
constexpr std::int64_t kMostPicksOnOneStream = 256;
constexpr std::int64_t kMostPicks = 65536;

/// The elements picked are `sum(indices[k] * stride(dims[k]))` over the indices' common shape, each
/// with all of the dimensions that no index names.
struct Picks {
  c10::SmallVector<std::int64_t, 4> dims;
  c10::SmallVector<at::Tensor, 4> indices;

  void add(std::int64_t dim, at::Tensor index) {
    dims.push_back(dim);
    indices.push_back(std::move(index));
  }
};

Picks advanced(const c10::IValue& list) {
  Picks picks;
  std::int64_t dim = 0;
  for (const c10::IValue& item : list.toListRef()) {
    if (!item.isTensor() || !item.toTensor().defined()) {
      ++dim;
    } else if (!is_mask(item.toTensor())) {
      picks.add(dim++, item.toTensor());
    } else {
      for (at::Tensor& coordinates : item.toTensor().nonzero().unbind(1)) {
        picks.add(dim++, std::move(coordinates));
      }
    }
  }
  return picks;
}

/// gather and scatter: the index gives one coordinate, and its own position gives the others.
Picks per_element(std::int64_t along, const at::Tensor& index) {
  Picks picks;
  for (std::int64_t dim = 0; dim < index.dim(); ++dim) {
    at::DimVector shape(index.dim(), 1);
    shape[dim] = index.size(dim);
    picks.add(dim, dim == along ? index : at::arange(index.size(dim), at::kLong).view(shape));
  }
  return picks;
}

/// take and put: the index counts elements in row-major order.
Picks flat(const at::Tensor& self, const at::Tensor& index) {
  Picks picks;
  at::Tensor rest = index;
  for (std::int64_t dim = self.dim() - 1; dim >= 0; --dim) {
    picks.add(dim, rest.remainder(self.size(dim)));
    rest = rest.div(self.size(dim), "floor");
  }
  return picks;
}

Picks picks_of(Extent extent, c10::ArrayRef<c10::IValue> arguments) {
  const at::Tensor& self = arguments[0].toTensor();
  if (extent == Extent::kAdvancedIndex) {
    return advanced(arguments[1]);
  }
  if (extent == Extent::kFlatIndex) {
    return flat(self, arguments[1].toTensor());
  }
  const std::int64_t dim = c10::maybe_wrap_dim(arguments[1].toInt(), self.dim());
  if (extent == Extent::kIndexPerElement) {
    return per_element(dim, arguments[2].toTensor());
  }
  Picks picks;
  picks.add(dim, arguments[2].toTensor());
  return picks;
}

void add_picks(runtime::Accesses& accesses, const at::Tensor& self, bool write,
               const Picks& picks) {
  at::DimVector shape;
  for (const at::Tensor& index : picks.indices) {
    shape = at::infer_size_dimvector(shape, index.sizes());
  }
  const std::int64_t count = c10::multiply_integers(shape);
  // During a capture the indices have no values yet.
  if (runtime::Capture::any() ||
      count > (runtime::races::has_several_streams() ? kMostPicks : kMostPicksOnOneStream)) {
    add_access(accesses, self, write, check::Coverage::kSome);
    return;
  }

  std::vector<std::int64_t> offsets(count);
  at::DimVector rest(self.sizes());
  for (std::size_t which = 0; which < picks.dims.size(); ++which) {
    const std::int64_t size = self.size(picks.dims[which]);
    const std::int64_t stride = self.stride(picks.dims[which]);
    const at::Tensor index = picks.indices[which].to(at::kLong).expand(shape).contiguous();
    const auto* value = index.const_data_ptr<std::int64_t>();
    for (std::int64_t& offset : offsets) {
      offset += ((*value++ % size) + size) % size * stride;
    }
    rest[picks.dims[which]] = 1;
  }
  std::ranges::sort(offsets);
  offsets.erase(std::ranges::unique(offsets).begin(), offsets.end());

  const auto itemsize = static_cast<std::int64_t>(self.itemsize());
  const auto piece = check::Footprint::of_tensor(
      std::bit_cast<check::Address>(self.const_data_ptr()), itemsize, rest, self.strides());
  for (const std::int64_t offset : offsets) {
    accesses.push_back({.bytes = piece.shifted(offset * itemsize),
                        .write = write,
                        .block = self.storage().data()});
  }
}

}  // namespace

void add_indexed_accesses(runtime::Accesses& accesses, const Plan::Argument& first,
                          c10::ArrayRef<c10::IValue> arguments) {
  const at::Tensor& self = arguments[0].toTensor();
  if (!runtime::wants_accesses() || self.numel() == 0) {
    return;
  }
  if (self.dim() == 0) {
    add_access(accesses, self, first.written);
    return;
  }
  try {
    add_picks(accesses, self, first.written, picks_of(first.extent, arguments));
  } catch (const c10::Error&) {
    // The indices do not fit the tensor, which the kernel is about to say in its own words.
    return;
  }
}

}  // namespace foothill::ops

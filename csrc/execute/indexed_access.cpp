#include "execute/indexed_access.h"

#include <ATen/ExpandUtils.h>
#include <ATen/core/Tensor.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "execute/access.h"
#include "execute/op_call.h"
#include "runtime/races/tracker.h"

namespace foothill::execute {
namespace {

// Following an index costs more than the op spends on it. Beyond these counts, an op is only known
// to touch its tensor somewhere. The first is for programs that have yet to use a second stream.
constexpr std::int64_t kMostIndicesOnOneStream = 256;
constexpr std::int64_t kMostIndices = 65536;

void add_selection(runtime::Accesses& accesses, const at::Tensor& self, bool write,
                   const rules::Selection& selection, bool indices_are_known) {
  at::DimVector shape;
  for (const at::Tensor& index : selection.indices) {
    shape = at::infer_size_dimvector(shape, index.sizes());
  }
  const std::int64_t count = c10::multiply_integers(shape);
  if (count == 0) {
    return;
  }
  const bool several = runtime::races::has_several_streams();
  if (!indices_are_known || count > (several ? kMostIndices : kMostIndicesOnOneStream)) {
    add_access(accesses, self, write, check::Coverage::kSome);
    return;
  }

  std::vector<std::int64_t> offsets(count);
  at::DimVector rest(self.sizes());
  for (std::size_t which = 0; which < selection.dims.size(); ++which) {
    const std::int64_t size = self.size(selection.dims[which]);
    const std::int64_t stride = self.stride(selection.dims[which]);
    const at::Tensor index = selection.indices[which].to(at::kLong).expand(shape).contiguous();
    const auto* value = index.const_data_ptr<std::int64_t>();
    for (std::int64_t& offset : offsets) {
      offset += ((*value++ % size) + size) % size * stride;
    }
    rest[selection.dims[which]] = 1;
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

void add_indexed_accesses(runtime::Accesses& accesses, const rules::OpInfo& op,
                          c10::ArrayRef<c10::IValue> arguments, bool indices_are_known) {
  if (!runtime::wants_accesses()) {
    return;
  }
  const KernelScope scope;
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    if (op.arguments[index].extent != rules::Extent::kIndexed || !arguments[index].isTensor()) {
      continue;
    }
    const at::Tensor& self = arguments[index].toTensor();
    const bool write = op.writes(index, arguments);
    if (self.numel() == 0 || self.dim() == 0) {
      add_access(accesses, self, write);
      continue;
    }
    try {
      add_selection(accesses, self, write, op.arguments[index].selector(arguments),
                    indices_are_known);
    } catch (const c10::Error&) {
      return;  // The indices do not fit the tensor, which the kernel is about to say itself.
    }
  }
}

}  // namespace foothill::execute

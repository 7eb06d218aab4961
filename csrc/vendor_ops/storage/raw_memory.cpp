// The ops that work on a tensor's storage as such.
// Source: Ascend/pytorch, torch_npu/csrc/aten/common: TensorFactories.cpp, ChangeDataPtr.cpp and
// CopyMemoryKernel.cpp.

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/native/TensorFactories.h>
#include <c10/core/DeviceGuard.h>

#include "runtime/base/context.h"
#include "runtime/memory/swapped.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

Stack empty_on_host(const Arguments& args) {
  const auto device = args["device"].toOptional<c10::Device>().value_or(c10::Device(runtime::kNpu));
  require(args, device.type() == runtime::kNpu, "device should be an npu, but got ", device);
  at::globalContext().lazyInitDevice(runtime::kNpu);
  const c10::DeviceGuard guard(device);
  at::Tensor tensor = at::detail::empty_generic(
      args.integers("size"), &runtime::swapped_allocator(),
      c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
      args["dtype"].toOptional<at::ScalarType>().value_or(c10::get_default_dtype_as_scalartype()),
      std::nullopt);
  if (at::globalContext().deterministicAlgorithms() &&
      at::globalContext().deterministicFillUninitializedMemory()) {
    at::native::fill_empty_deterministic_(tensor);
  }
  return {tensor};
}

Stack point_into(const Arguments& args) {
  const at::Tensor moved = args.tensor("dst");
  const at::Tensor buffer = args.tensor("src");
  const std::int64_t index = args.integer("index");
  require(args, index >= 0, "Expect offset(index) equal or greater than zero, got: ", index);
  require(args, moved.is_privateuseone() && moved.device() == buffer.device(),
          "dst and src should be on one npu");
  require_dtype(args, "dst", {buffer.scalar_type()});
  check_floats(args, "src");
  const c10::Storage& storage = buffer.storage();
  const auto first = static_cast<std::size_t>(index) * buffer.element_size();
  require(args,
          std::cmp_less_equal(index, storage.nbytes()) &&
              first + moved.storage().nbytes() <= storage.nbytes() && !moved.is_alias_of(buffer),
          "Offsets overflow, got: offset(index) ", index);
  // A card leaves it to the program to keep the buffer alive. Here a dangling pointer would crash.
  auto keeper = std::make_unique<c10::Storage>(storage);
  const auto drop = [](void* context) {
    const std::unique_ptr<c10::Storage> owned(static_cast<c10::Storage*>(context));
  };
  moved.storage().set_data_ptr_noswap({static_cast<std::byte*>(storage.mutable_data()) + first,
                                       keeper.release(), drop, buffer.device()});
  return {0};
}

Stack copy_memory(const Arguments& args) {
  const at::Tensor self = args.tensor("self");
  const at::Tensor source = args.tensor("src");
  require_dtype(args, "src", {self.scalar_type()});
  require(args, source.device() == self.device() && source.sym_sizes() == self.sym_sizes(),
          "self and src should have one shape, and be on one device");
  return {self.copy_(source, args.flag("non_blocking"))};
}

void define_raw_memory() {
  define({
      .schema = "empty_with_swapped_memory(int[] size, *, ScalarType? dtype=None, "
                "Device? device=None) -> Tensor",
      .doc = "`torch.empty` for a card, in the host's memory.",
      .composite = empty_on_host,
  });
  define({
      .schema = "npu_change_data_ptr(Tensor dst, Tensor src, int index) -> int",
      .doc = "Makes the storage of `dst` a part of that of `src`, from element `index` on.",
      .composite = point_into,
  });
  define({
      .schema = "copy_memory_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)",
      .doc = "`copy_` between tensors of one shape and dtype.",
      .composite = copy_memory,
  });
}

const Registration kRawMemory(define_raw_memory);

}  // namespace
}  // namespace foothill::vendor_ops

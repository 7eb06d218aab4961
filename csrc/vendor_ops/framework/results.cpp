#include "vendor_ops/framework/results.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/jit_type.h>

#include <algorithm>
#include <utility>

namespace foothill::vendor_ops {
namespace {

bool is_tensor(const c10::Argument& result) {
  const bool is_optional = result.type()->kind() == c10::TypeKind::OptionalType;
  const c10::TypePtr type = is_optional ? result.type()->containedType(0) : result.type();
  return type->kind() == c10::TypeKind::TensorType;
}

bool is_tensor_list(const c10::Argument& result) {
  return result.type()->kind() == c10::TypeKind::ListType &&
         result.type()->containedType(0)->kind() == c10::TypeKind::TensorType;
}

at::Tensor fit_to_shape(at::Tensor result, const Shape& shape) {
  if (shape.dtype == at::ScalarType::Undefined) {
    return {};
  }
  const bool fits = result.scalar_type() == shape.dtype && result.is_contiguous() &&
                    result.use_count() == 1 && result.storage().use_count() == 1 &&
                    result.storage().nbytes() == result.nbytes();
  if (!fits) {
    result =
        result.to(shape.dtype, /*non_blocking=*/false, /*copy=*/true, at::MemoryFormat::Contiguous);
  }
  return result.view_symint(shape.sizes);
}

}  // namespace

Shapes infer_shapes(const Definition& definition, const Arguments& args) {
  return definition.infer != nullptr ? definition.infer(args) : Shapes();
}

Tensors meta_tensors(const Shapes& shapes) {
  Tensors tensors(shapes.size());
  for (std::size_t index = 0; index < shapes.size(); ++index) {
    if (const Shape& shape = shapes[index]; shape.dtype != at::ScalarType::Undefined) {
      tensors[index] = at::detail::empty_symint_meta(shape.sizes, shape.dtype, at::kStrided,
                                                     c10::Device(c10::kMeta), {}, {});
    }
  }
  return tensors;
}

Tensors fit_to_shapes(Tensors tensors, const Shapes& shapes) {
  TORCH_INTERNAL_ASSERT(tensors.size() == shapes.size(), "an op computed ", tensors.size(),
                        " tensors, and inferred ", shapes.size());
  for (std::size_t index = 0; index < shapes.size(); ++index) {
    tensors[index] = fit_to_shape(std::move(tensors[index]), shapes[index]);
  }
  return tensors;
}

Stack pack_results(const Definition& definition, const Arguments& args, Tensors tensors,
                   bool on_device) {
  const std::vector<c10::Argument>& returns = args.schema().returns();
  const Stack others =
      definition.other_results != nullptr ? definition.other_results(args, on_device) : Stack();
  std::vector<std::size_t> lengths;
  if (definition.list_lengths != nullptr) {
    lengths = definition.list_lengths(args);
  } else if (std::ranges::any_of(returns, is_tensor_list)) {  // It takes all that are left over.
    lengths.push_back(tensors.size() - std::ranges::count_if(returns, is_tensor));
  }
  Stack results;
  std::size_t next_tensor = 0;
  std::size_t next_list = 0;
  std::size_t next_other = 0;
  for (const c10::Argument& result : returns) {
    if (is_tensor(result)) {
      results.emplace_back(std::move(tensors.at(next_tensor++)));
    } else if (is_tensor_list(result)) {
      c10::List<at::Tensor> list;
      for (std::size_t left = lengths.at(next_list++); left > 0; --left) {
        list.push_back(std::move(tensors.at(next_tensor++)));
      }
      results.emplace_back(std::move(list));
    } else {
      results.push_back(others.at(next_other++));
    }
  }
  return results;
}

}  // namespace foothill::vendor_ops

#pragma once

#include <c10/core/SymIntArrayRef.h>

#include <optional>
#include <string>

#include "chip/family.h"
#include "rules/record.h"
#include "vendor_ops/framework/arguments.h"
#include "vendor_ops/framework/sharding.h"

namespace foothill::vendor_ops {

/// The sizes and dtype of a result, which is always contiguous. `Shape()` stands for None.
struct Shape {
  Shape() = default;
  Shape(c10::SymIntArrayRef sizes, at::ScalarType dtype) : sizes(sizes.vec()), dtype(dtype) {}
  Shape(std::initializer_list<c10::SymInt> sizes, at::ScalarType dtype)
      : sizes(sizes), dtype(dtype) {}
  explicit Shape(const at::Tensor& like) : Shape(like.sym_sizes(), like.scalar_type()) {}

  std::vector<c10::SymInt> sizes;
  at::ScalarType dtype = at::ScalarType::Undefined;
};
using Shapes = std::vector<Shape>;

/// An `infer` for an op whose one result is like its argument `self`.
inline Shapes like_self(const Arguments& args) {
  return {Shape(args.tensor("self"))};
}

// Common values of `Definition::chips`.
using Families = std::vector<const chip::Family*>;
inline Families a2_and_later() {
  return {&chip::k910B, &chip::k910_93, &chip::k950};
}
inline Families a2_and_later_or_310p() {
  return {&chip::k310P, &chip::k910B, &chip::k910_93, &chip::k950};
}
inline Families a2_and_a3() {
  return {&chip::k910B, &chip::k910_93};
}
inline Families only_950() {
  return {&chip::k950};
}

/// Calls other ops, and returns all results.
using Formula = Stack (*)(const Arguments&);

/// How autograd gets an op's gradients: by calling a backward op.
struct Derivative {
  /// The backward op. It gets the forward op's arguments of the same names, which are saved.
  std::string_view op;
  /// For each result of the forward op, the backward op's argument that takes its gradient. A
  /// result with "" here, or beyond the end, is not differentiable.
  std::vector<std::string_view> gradients;
  /// For each result of the backward op, the forward op's argument that it is the gradient of.
  std::vector<std::string_view> inputs;
  /// The backward op's remaining arguments, from the forward op's arguments and results.
  std::vector<Named> (*save)(const Arguments&, const Stack& results) = nullptr;
  /// An optional tensor. Backward raises if the forward op was given it.
  const char* not_with = nullptr;
  /// Runs first when gradients are needed. If it returns results, they replace the call.
  std::optional<Stack> (*autograd_override)(const Arguments&) = nullptr;
};

/// Note [Vendor ops]
/// One overload in `torch.ops.npu`. Its device, meta and autograd kernels, its Python name and its
/// row in docs/coverage.md all follow from this. As on a card, there is no kernel for the CPU. The
/// kernels are boxed, which keeps the build short. docs/extending.md has an example.
///
/// A definition has exactly one of `compute`, `collective`, `composite` and `formula`. These,
/// `infer` and `validate` never see None for an argument that the schema requires.
struct Definition {
  /// As the vendor declares it. `Tensor(a!)` marks each argument that the op writes. An `.out`
  /// overload with several results ends in `Tensor(a!)[] out`, and returns those tensors.
  std::string schema;
  // NOLINTBEGIN(readability-redundant-*-init): GCC warns of an omitted field that has no default.
  /// The docstring, in Markdown. One overload of an op needs it.
  std::string doc = "";
  /// The families of chips that have the op. If empty, all do.
  Families chips = {};
  // NOLINTEND(readability-redundant-*-init)

  /// The new tensors among the results, in order, with those of a list in the list's place. Sizes
  /// may be symbolic here, so it checks only what it depends on. Null if there are none.
  Shapes (*infer)(const Arguments&) = nullptr;
  /// Runs before `validate`. If it returns results, made by other ops, they replace the call.
  std::optional<Stack> (*device_override)(const Arguments&) = nullptr;
  /// Runs after `infer`, on the device only. It makes every other check, and sets any argument that
  /// must be fixed at the time of the call, such as a seed. It reads no tensor's values.
  void (*validate)(Arguments&) = nullptr;
  /// Computes on CPU tensors, as one task, now or in a replay. It returns what `infer` lists. Only
  /// the elements must be right: they are then reshaped and cast.
  Tensors (*compute)(const Arguments&) = nullptr;
  /// Like `compute`, for an op that contains a collective. It gets device tensors, and calls device
  /// ops and the collectives of collective/group.h. Autograd and compilers still see one op.
  Tensors (*collective)(const Arguments&) = nullptr;
  /// For an op that only calls other ops, which autograd and compilers see instead. It returns all
  /// results, and uses no field but `schema` and `doc`.
  Formula composite = nullptr;
  /// The same, with `chips`, for an op that is one kernel on a card. See Note [Formulas].
  Formula formula = nullptr;

  /// How many tensors each list among the results has. Needed only for more than one list.
  std::vector<std::size_t> (*list_lengths)(const Arguments&) = nullptr;
  /// The results that hold no tensors, in order. `on_device` is false in the meta kernel.
  Stack (*other_results)(const Arguments&, bool on_device) = nullptr;
  /// What `compute` reads and writes, if the schema does not say it all:
  /// `rules::Op().indexes("cache", selector)`, `.writes(name)` or `.writes_if(name, flag)`.
  rules::OpRecord accesses = {};
  /// The ways to split this call among devices. Sizes may be symbolic.
  Shardings (*sharding)(const Arguments&) = nullptr;
  /// Without one, backward warns and passes no gradient on, as the vendor's does.
  std::optional<Derivative> derivative = std::nullopt;
  /// Or it raises. Source: Ascend/op-plugin, op_plugin/ops/opapi/AutogradErrorFallback.cpp.
  bool refuses_backward = false;

  /// Keeps compilers from merging two calls, or repeating one.
  bool is_random = false;
  /// An op of Foothill's own, which gets no name in `torch_npu`.
  bool is_private = false;
};

/// Registers the op with PyTorch. Call it from the function of a `Registration`.
void define(Definition definition);

/// A constant of this type, at namespace scope, has `install` call the function.
class Registration {
 public:
  explicit Registration(void (*define_ops)()) noexcept;
};

}  // namespace foothill::vendor_ops

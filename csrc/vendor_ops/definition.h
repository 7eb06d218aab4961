#pragma once

#include <c10/core/SymIntArrayRef.h>

#include <optional>
#include <string>

#include "vendor_ops/arguments.h"

namespace foothill::vendor_ops {

/// A contiguous result. With no dtype, it is None.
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

/// The gradient of an op's first result, which another op computes.
struct Derivative {
  /// It inherits the forward op's arguments by name, and saves the tensors among them.
  std::string_view op;
  /// Its argument that takes the incoming gradient.
  std::string_view gradient;
  /// The arguments of the forward op that its results are the gradients of.
  std::vector<std::string_view> inputs;
  /// What else it needs, from the forward op's arguments and results.
  std::vector<Named> (*keep)(const Arguments&, const Stack& results) = nullptr;
  /// If the forward op gets this tensor, there is no gradient.
  const char* unless = nullptr;
  /// May give the results of a call that needs gradients in another way.
  std::optional<Stack> (*divert)(const Arguments&) = nullptr;
};

/// Note [Fused ops]
/// An op is a few functions of its arguments, from which the registry makes the device kernel, the
/// meta kernel and the autograd kernel. All are boxed, which keeps the build short. As on a card,
/// there is no kernel for the CPU.
struct Definition {
  std::string schema;
  /// The tensor results. Sizes may be symbolic here, so it checks only what it depends on.
  Shapes (*infer)(const Arguments&);
  /// Follows `infer`, on the device only: every other check, and what has to be settled at the
  /// time of the call. It reads no tensor's values.
  void (*admit)(Arguments&);
  /// Gets CPU aliases, now or in a replay. Its results need only have the right elements: the
  /// registry gives them their shapes and dtypes.
  Tensors (*compute)(const Arguments&);
  std::optional<Derivative> derivative = std::nullopt;
  /// The results that follow the tensors.
  Stack (*integers)(const Arguments&, bool on_device) = nullptr;
  bool is_random = false;
};

void define(Definition definition);
/// An op made of other ops, which autograd and the compilers see instead.
void define_composite(const std::string& schema, Stack (*kernel)(const Arguments&));

void define_activations();
void define_adam();
void define_attention();
void define_cross_entropy();
void define_formats();
void define_grouped_matmul();
void define_moe_permutations();
void define_moe_routing();
void define_norms();
void define_rotary();
void define_sign_bits();

}  // namespace foothill::vendor_ops

#include "rules/checks.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <vector>

#include "rules/indexing.h"

namespace foothill::rules {
namespace {

std::vector<at::Tensor> given_indices(const NamedArguments& call) {
  std::vector<at::Tensor> indices;
  for (const c10::IValue& index : call["indices"].toListRef()) {
    if (index.isTensor() && index.toTensor().defined()) {
      indices.push_back(index.toTensor());
    }
  }
  return indices;
}

}  // namespace

std::string no_dilation(const NamedArguments& call, const chip::Family& family) {
  const std::vector<std::int64_t> dilation = call["dilation"].toIntVector();
  if (family.is_aclnn_only || std::ranges::count(dilation, 1) == std::ssize(dilation)) {
    return {};
  }
  if (call.schema.name().find("2d") != std::string::npos) {
    return c10::str("dilation only support 1, but got dilationH:", dilation.front(),
                    ", dilationW:", dilation.back());
  }
  return c10::str("dilation only support 1, but got ", c10::IntArrayRef(dilation));
}

std::string positive_epsilon(const NamedArguments& call, const chip::Family& /*family*/) {
  const double epsilon = call["eps"].toDouble();
  return epsilon > 0 ? "" : c10::str("Expected eps to be greater than 0, got ", epsilon, '.');
}

std::string known_rounding_mode(const NamedArguments& call, const chip::Family& /*family*/) {
  const c10::IValue& mode = call["rounding_mode"];
  return mode.isNone() || mode.toStringView() == "trunc" || mode.toStringView() == "floor"
             ? ""
             : c10::str(
                   "div expected rounding_mode to be one of None, 'trunc', or 'floor' but "
                   "found '",
                   mode.toStringView(), "'");
}

std::string int64_sorter(const NamedArguments& call, const chip::Family& /*family*/) {
  const auto sorter = call["sorter"].toOptional<at::Tensor>().value_or(at::Tensor());
  return !sorter.defined() || sorter.scalar_type() == c10::kLong
             ? ""
             : c10::str(
                   "torch.searchsorted(): sorter must be a tensor of long dtype but got dtype ",
                   sorter.scalar_type());
}

std::string few_enough_channels(const NamedArguments& call, const chip::Family& family) {
  if (family.architecture != chip::k910B.architecture) {
    return {};
  }
  const c10::SymInt channels = call["C"].toSymInt();
  if (channels / std::max<std::int64_t>(call["group"].toInt(), 1) > 8000) {
    return "Expected C / group <= 8000 to be true, but got false.";
  }
  return channels > 240000 ? c10::str("Expecting C to not exceed 240000, got ", channels, '.') : "";
}

std::string at_most_8192_rows(const NamedArguments& call, const chip::Family& /*family*/) {
  const at::Tensor& self = call["self"].toTensor();
  constexpr std::int64_t kMost = 8192;
  return self.dim() > 0 && self.sym_size(-1) > kMost
             ? c10::str("The last dim must be less than or equal to ", kMost, '.')
             : "";
}

std::string unit_diagonal_in_float32(const NamedArguments& call, const chip::Family& /*family*/) {
  const c10::ScalarType dtype = call["self"].toTensor().scalar_type();
  return call["unitriangular"].toBool() && dtype != c10::kFloat
             ? c10::str("unitriangular mode only support float. This is ", dtype, '.')
             : "";
}

std::string at_most_eight_indexed_dimensions(const NamedArguments& call,
                                             const chip::Family& /*family*/) {
  std::int64_t kept = call["self"].toTensor().dim();
  std::int64_t selected = 0;
  for (const at::Tensor& index : given_indices(call)) {
    kept -= is_mask(index) ? index.dim() : 1;
    selected = std::max(selected, is_mask(index) ? 1 : index.dim());
  }
  return kept + selected <= 8
             ? ""
             : c10::str("Outputshape Dim should be less than or equal 8, but got [",
                        kept + selected, ']');
}

// Source: Ascend/op-plugin, op_plugin/ops/opapi/AffineGridGeneratorBackwardKernelNpuOpApi.cpp.
std::string two_dimensional_grid(const NamedArguments& call, const chip::Family& /*family*/) {
  const std::size_t rank = call["size"].toListRef().size();
  return rank == 4 ? ""
                   : c10::str("AffineGridGeneratorBackward needs 4d (spatial) input. This has ",
                              rank, " dimensions.");
}

std::string nan_to_num_on_310p(const NamedArguments& /*call*/, const chip::Family& family) {
  return &family != &chip::k310P ? ""
                                 : c10::str("The aclnn kernel of nan_to_num refuses ", family.name,
                                            ", and the graph compiler's has failed there too "
                                            "(opendatalab/MinerU#5312). Run it on the CPU.");
}

std::string masked_assignment_on_310p(const NamedArguments& call, const chip::Family& family) {
  if (&family != &chip::k310P || call["values"].toTensor().dim() == 0 ||
      std::ranges::none_of(given_indices(call), is_mask)) {
    return {};
  }
  return c10::str(
      "With CANN 9.1.0-beta.1, assigning a tensor through a boolean mask has failed on ",
      family.name,
      " with error 507018 (Ascend/pytorch#153). Use index_copy_ with the mask's "
      "nonzero().");
}

}  // namespace foothill::rules

#include "ops/limits/rules.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <array>
#include <map>
#include <unordered_set>
#include <utility>

#include "ops/limits/native_ops.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::ops {
namespace {

constexpr std::string_view kAten = "aten::";

// For the ops of the dtype table. Source: the same parameter checks.
constexpr std::int64_t kMostDimensions = 8;
constexpr std::int64_t kMostDimensionsOfMatmul = 6;

// Their kernels, or their callers, flatten a tensor of more dimensions, or do not look.
constexpr std::string_view kOfAnyRank =
    "__ilshift __irshift __lshift __rshift _fused_adamw _linalg_svd argmax argmin argsort "
    "bitwise_left_shift bitwise_right_shift cummax cummin _cummax_helper _cummin_helper cumprod "
    "hardswish log_sigmoid log_sigmoid_backward log_sigmoid_forward multinomial "
    "rrelu_with_noise sgn sign silu slogdet sort unique_consecutive zero zeros";

// Sources: Ascend/pytorch,
// torch_npu/csrc/aten/common/{TensorFactories,TensorProperties,ToKernelNpu}.cpp.
constexpr auto kChannelsLastErrors = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"empty", "Only c10::MemoryFormat::Contiguous is supported for creating a npu tensor"},
    {"contiguous", "NPU contiguous operator only supported contiguous memory format."},
    {"_to_copy", "Only contiguous_format or preserve_format is supported."},
});

// These look like fallbacks, and are not: a card decomposes them, or never reaches them.
constexpr auto kNotFallbacks = std::to_array<std::string_view>({
    "_batch_norm_with_update",
    "batch_norm_backward",
    "conj_physical",
    "mkldnn_rnn_layer",
    "mkldnn_rnn_layer_backward",
    "narrow_copy",
});

/// Findings remember an op's name for longer than another library may keep the op.
const char* interned(const std::string& name) {
  static auto& names = runtime::immortal<std::unordered_set<std::string>>();
  const runtime::Lock lock;
  return names.insert(name).first->c_str();
}

const std::multimap<std::string_view, const DtypeRow*>& rows_by_overload() {
  static const auto& rows = []() -> auto& {
    auto& index = runtime::immortal<std::multimap<std::string_view, const DtypeRow*>>();
    for (const DtypeRow& row : dtype_table()) {
      for (const std::string_view overload : words_of(row.overloads)) {
        index.emplace(overload, &row);
      }
    }
    return index;
  }();
  return rows;
}

std::string_view without_trailing_underscores(std::string_view op) {
  return op.substr(0, op.find_last_not_of('_') + 1);
}

std::optional<std::int64_t> most_dimensions_of(std::string_view op) {
  const std::vector<std::string_view> unlimited = words_of(kOfAnyRank);
  if (op.starts_with("_foreach_") ||
      std::ranges::find(unlimited, without_trailing_underscores(op)) != unlimited.end()) {
    return std::nullopt;
  }
  return op == "matmul" ? kMostDimensionsOfMatmul : kMostDimensions;
}

bool has_native_overload(std::string_view op) {
  const auto next = native_overloads().lower_bound(op);
  return next != native_overloads().end() && next->substr(0, next->find('.')) == op;
}

std::string fallback_of(const c10::OperatorHandle& op) {
  using Key = c10::DispatchKey;
  const auto& [name, overload] = op.operator_name();
  if (!op.hasKernelForDispatchKey(Key::CPU) || name.starts_with("npu::") ||
      op.hasKernelForDispatchKey(Key::CompositeExplicitAutograd) ||
      op.hasKernelForDispatchKey(Key::CompositeImplicitAutograd)) {
    return {};
  }
  if (!name.starts_with(kAten)) {
    return c10::toString(op.operator_name());
  }
  const std::string functional = name.ends_with('_') ? name.substr(0, name.size() - 1) : name;
  const std::string base = functional.substr(kAten.size());
  if (has_native_overload(base) || has_native_overload(base + '_') ||
      std::ranges::find(kNotFallbacks, base) != kNotFallbacks.end()) {
    return {};
  }
  if (!op.hasKernelForDispatchKey(Key::CompositeExplicitAutogradNonFunctional)) {
    return c10::toString(op.operator_name());
  }
  // A structured op, which calls the overload that is given its results.
  const auto is_given_results = [&](const c10::OperatorName& other) {
    const auto found = c10::Dispatcher::singleton().findSchema(other);
    return found && found->hasKernelForDispatchKey(Key::CPU) &&
           std::ranges::any_of(found->schema().arguments(), &c10::Argument::is_out);
  };
  for (const std::string& likely : {overload + "_out", std::string("out")}) {
    if (is_given_results({functional, likely})) {
      return c10::str(functional, '.', likely);
    }
  }
  for (const c10::OperatorName& other : c10::Dispatcher::singleton().getAllOpNames()) {
    if (other.name == functional && is_given_results(other)) {
      return c10::toString(other);
    }
  }
  return {};
}

}  // namespace

Rules::Rules(const c10::OperatorHandle& op)
    : name(interned(op.schema().name())), adjustment(adjustment_of(name)) {
  for (const c10::Argument& argument : op.schema().arguments()) {
    arguments.push_back({.name = argument.name(), .is_out = argument.is_out()});
  }
  const bool is_aten = op.schema().name().starts_with(kAten);
  const std::string overload =
      is_aten ? c10::toString(op.operator_name()).substr(kAten.size()) : "";
  const std::string_view base = std::string_view(overload).substr(0, overload.find('.'));
  const auto [first, last] = rows_by_overload().equal_range(overload);
  for (auto entry = first; entry != last; ++entry) {
    const DtypeRow* const row = entry->second;
    const auto index = op.schema().argumentIndexWithName(row->argument);
    TORCH_INTERNAL_ASSERT(index || row->argument == "*", overload, " has no ", row->argument);
    dtypes.push_back({.argument = index, .row = row});
    kernel = row->kernel;
  }
  launches_kernel = !dtypes.empty() || base == "copy_";
  if (launches_kernel) {
    kernel = base == "copy_" ? "aclnnInplaceCopy" : kernel;
    most_dimensions = most_dimensions_of(base);
  } else if (!native_overloads().contains(overload)) {
    fallback = fallback_of(op);
  }
  for (const auto& [refusing, error] : kChannelsLastErrors) {
    channels_last_error = base == refusing ? error : channels_last_error;
  }
  has_contiguous_results = base.ends_with("convolution") || base == "convolution_backward";
}

}  // namespace foothill::ops

#include "rules/formats.h"

#include <ATen/TensorSubclassLikeUtils.h>

#include <algorithm>
#include <atomic>
#include <unordered_map>

#include "rules/compatible_impl.h"
#include "rules/settings.h"
#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/findings/limits.h"

namespace foothill::rules::formats {
namespace {

std::atomic<bool> has_labelled = false;

struct Label {
  /// A weak pointer: it keeps the key's address from being reused, and holds no device memory.
  c10::weak_intrusive_ptr<c10::StorageImpl> storage;
  std::int64_t format;
};

std::unordered_map<const c10::StorageImpl*, Label>& labels() {
  static auto& map = runtime::immortal<std::unordered_map<const c10::StorageImpl*, Label>>();
  return map;
}

bool is_plain(std::int64_t format) {
  return format == kNchw || format == kNhwc || format == kNd || format == kNcdhw;
}

/// The label that results take over from this argument.
std::optional<std::int64_t> passed_on(const c10::IValue& argument) {
  const auto format = label_of(*argument.toTensor().unsafeGetTensorImpl());
  return format && !is_plain(*format) ? format : std::nullopt;
}

/// Sources: Ascend/op-plugin, op_plugin/ops/aclops: Conv2dKernelNpu.cpp and its backward.
Labels labels_of_convolution(const OpInfo& op, const NamedArguments& call) {
  const chip::Family& family = *runtime::current_chip().family;
  const at::Tensor& input = call["input"].toTensor();
  if (input.dim() != 4 || !settings::allows_internal_formats(family) || uses_compatible_impl()) {
    return {};
  }
  Labels found = {input.scalar_type() == at::kHalf ? std::optional(kNc1hwc0) : std::nullopt};
  if (op.schema.returns().size() > 1 && call["groups"].toSymInt() == 1) {
    found.emplace_back(passed_on(call["weight"]).value_or(kReportedAsInternal));
  }
  return found;
}

}  // namespace

bool any_labelled() noexcept {
  return has_labelled.load(std::memory_order_relaxed);
}

void label(const at::Tensor& tensor, std::int64_t format) {
  if (at::isTensorSubclassLike(tensor)) {
    return;
  }
  const runtime::Lock lock;
  static std::size_t sweep_at = 0;
  if (labels().size() >= sweep_at) {
    std::erase_if(labels(), [](const auto& entry) { return entry.second.storage.expired(); });
    sweep_at = 2 * labels().size();
  }
  labels().insert_or_assign(
      tensor.storage().unsafeGetStorageImpl(),
      Label{.storage = tensor.storage().getWeakStorageImpl(), .format = format});
  has_labelled = has_labelled || !is_plain(format);
}

void copy_label(const c10::Storage& from, const c10::Storage& to) {
  const runtime::Lock lock;
  if (const auto found = labels().find(from.unsafeGetStorageImpl()); found != labels().end()) {
    labels().insert_or_assign(to.unsafeGetStorageImpl(), Label{.storage = to.getWeakStorageImpl(),
                                                               .format = found->second.format});
  }
}

std::optional<std::int64_t> label_of(const c10::TensorImpl& tensor) {
  const runtime::Lock lock;
  const auto found = labels().find(tensor.unsafe_storage().unsafeGetStorageImpl());
  return found == labels().end() ? std::nullopt : std::optional(found->second.format);
}

bool is_internal(const c10::TensorImpl& tensor) {
  const std::int64_t format = any_labelled() ? label_of(tensor).value_or(kNd) : kNd;
  return !is_plain(format) && format != kReportedAsInternal;
}

bool is_nz(const c10::TensorImpl& tensor) {
  return any_labelled() && label_of(tensor) == kFractalNz;
}

// Source: Ascend/op-plugin, op_plugin/ops/opapi/ConvolutionKernelNpuOpApi.cpp.
bool is_compiled_convolution(const OpInfo& op, std::span<const Operand> operands,
                             const chip::Family& family) {
  return op.record.result_format == ResultFormat::kConvolution &&
         operands.front().tensor->dim() < 5 && settings::allows_internal_formats(family) &&
         !uses_compatible_impl();
}

Labels labels_of_results(const OpInfo& op, c10::ArrayRef<c10::IValue> arguments) {
  if (op.record.result_format == ResultFormat::kPlain || !runtime::limits::enforced()) {
    return {};
  }
  if (op.record.result_format == ResultFormat::kConvolution) {
    return labels_of_convolution(op, {.schema = op.schema, .arguments = arguments});
  }
  return any_labelled() ? Labels{passed_on(arguments.front())} : Labels();
}

void label_results(const OpInfo& op, const Labels& labels, c10::ArrayRef<c10::IValue> stack) {
  const std::size_t count = op.schema.returns().size();
  for (std::size_t index = 0; index < labels.size(); ++index) {
    const at::Tensor& result = stack[stack.size() - count + index].toTensor();
    const std::optional<std::int64_t> format = labels[index];
    // A card has no internal format for float64.
    if (format && result.defined() && result.is_privateuseone() &&
        result.scalar_type() != at::kDouble && op.schema.returns()[index].alias_info() == nullptr) {
      label(result, *format);
    }
  }
}

}  // namespace foothill::rules::formats

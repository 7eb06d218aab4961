#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <cstdint>
#include <optional>
#include <span>

#include "rules/op_info.h"
#include "rules/operands.h"

/// Note [Internal formats]
/// A format changes how a card lays out a storage, and never a tensor's shape or values. The
/// emulator has one layout, so here a format is a label on the storage, which its views share. An
/// internal format is one of the card's own tiled ones. Most ops send such a tensor to the graph
/// compiler, and those that have no such route refuse it.
namespace foothill::rules::formats {

inline constexpr std::int64_t kNchw = 0;
inline constexpr std::int64_t kNhwc = 1;
inline constexpr std::int64_t kNd = 2;
inline constexpr std::int64_t kNc1hwc0 = 3;
inline constexpr std::int64_t kFractalNz = 29;
inline constexpr std::int64_t kNcdhw = 30;
/// Plain as far as the vendor's source shows, and internal by a user's report. See `defects.h`.
inline constexpr std::int64_t kReportedAsInternal = -2;

/// Whether any storage has ever had a label that ops must look at. Cheap.
bool any_labelled() noexcept;

/// Does nothing for a tensor that is being traced, which has no storage.
void label(const at::Tensor& tensor, std::int64_t format);
void copy_label(const c10::Storage& from, const c10::Storage& to);
std::optional<std::int64_t> label_of(const c10::TensorImpl& tensor);
bool is_internal(const c10::TensorImpl& tensor);
bool is_nz(const c10::TensorImpl& tensor);
inline bool is_nz(const at::Tensor& tensor) {
  return is_nz(*tensor.unsafeGetTensorImpl());
}

/// Whether the op is a convolution that goes to the graph compiler, since internal formats are on.
bool is_compiled_convolution(const OpInfo& op, std::span<const Operand> operands,
                             const chip::Family& family);

/// For each of a call's results, its label, if it gets one.
using Labels = c10::SmallVector<std::optional<std::int64_t>, 3>;
Labels labels_of_results(const OpInfo& op, c10::ArrayRef<c10::IValue> arguments);
/// `stack` ends with the results.
void label_results(const OpInfo& op, const Labels& labels, c10::ArrayRef<c10::IValue> stack);

}  // namespace foothill::rules::formats

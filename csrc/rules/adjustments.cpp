#include "rules/adjustments.h"

#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>

#include <atomic>

#include "rules/check_depth.h"
#include "rules/compatible_impl.h"
#include "runtime/base/context.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/journal.h"
#include "runtime/findings/limits.h"

namespace foothill::rules {
namespace {

/// Asks for a contiguous result instead, if the program itself asked for channels_last.
void drop_channels_last(const char* op, c10::IValue& format) {
  const auto asked = format.toOptional<c10::MemoryFormat>();
  if ((asked == c10::MemoryFormat::ChannelsLast || asked == c10::MemoryFormat::ChannelsLast3d) &&
      check_depth() != CheckDepth::kDecomposed && !in_backward() &&
      differs(op, "The result is contiguous, although channels_last was asked for.")) {
    format = c10::MemoryFormat::Contiguous;
  }
}

}  // namespace

bool differs(const char* op, std::string_view how) {
  const runtime::Site site = runtime::interpreter().current_site();
  if (runtime::is_allowed(op, site)) {
    return false;
  }
  runtime::journal::note(runtime::journal::Kind::kDifference, op, how, site);
  return true;
}

void note_not_portable(const char* op, std::string_view what) {
  runtime::journal::note(
      runtime::journal::Kind::kDifference, op,
      c10::str("The card takes ", what, ", which the CPU refuses. That is not portable."));
}

// Source: Ascend/op-plugin, op_plugin/ops/opapi/GeluOutKernelNpuOpApi.cpp.
void use_tanh(std::span<c10::IValue> arguments) {
  c10::IValue& approximate = arguments[1];
  if (approximate.toStringView() == "none" && !uses_compatible_impl() &&
      !runtime::current_chip().family->is_aclnn_only &&
      differs("aten::gelu", "The tanh approximation is used, whatever `approximate` says.")) {
    approximate = "tanh";
  }
}

// Sources: Ascend/op-plugin, op_plugin/ops/opapi/BmmKernelNpuOpApi.cpp; hicann/ops-nn,
// matmul/batch_mat_mul_v3/docs/aclnnBatchMatMul.md.
void broadcast_batch(std::span<c10::IValue> arguments) {
  const auto is_single = [&](std::size_t side) {
    return arguments[side].toTensor().sym_size(0).maybe_as_int() == 1;
  };
  if (arguments[0].toTensor().dim() != 3 || arguments[1].toTensor().dim() != 3 ||
      is_single(0) == is_single(1)) {
    return;
  }
  const std::size_t single = is_single(0) ? 0 : 1;
  const c10::SymInt batch = arguments[1 - single].toTensor().sym_size(0);
  // A size that depends on data may be 1 too.
  if (batch.has_hint() &&
      differs("aten::bmm",
              "The card broadcasts a batch of one, which the CPU refuses. That is not portable.")) {
    arguments[single] = arguments[single].toTensor().expand_symint({batch, -1, -1});
  }
}

// Source: Ascend/pytorch, torch_npu/csrc/aten/common/ToKernelNpu.cpp.
void cast_to_float_for_double(std::span<c10::IValue> arguments) {
  constexpr const char* kWarning =
      "Device do not support double dtype now, dtype cast replace with float.";
  c10::IValue& dtype = arguments[1];
  const bool only_a_cast = arguments[2].isNone() && arguments[3].isNone();
  if (!only_a_cast || dtype.toOptional<at::ScalarType>() != at::kDouble ||
      arguments[0].toTensor().scalar_type() == at::kDouble) {
    return;
  }
  // Autograd casts a gradient to its input's type in this way.
  const bool by_autograd = in_backward() && !c10::GradMode::is_enabled();
  if (!by_autograd && check_depth() != CheckDepth::kDecomposed &&
      differs("aten::_to_copy", kWarning)) {
    dtype = at::kFloat;
    static std::atomic<bool> warned = false;
    if (!warned.exchange(true)) {
      runtime::interpreter().warn_of_limit(kWarning);
    }
  }
}

void clone_without_channels_last(std::span<c10::IValue> arguments) {
  drop_channels_last("aten::clone", arguments.back());
}

void empty_like_without_channels_last(std::span<c10::IValue> arguments) {
  const c10::IValue& device = arguments[3];
  if (device.isNone() || device.toDevice().is_privateuseone()) {
    drop_channels_last("aten::empty_like", arguments.back());
  }
}

bool gives_card_results() {
  return runtime::limits::enforced() && check_depth() != CheckDepth::kExempt;
}

}  // namespace foothill::rules

// A card does not squeeze the padding out of a packed batch: its data has a row for each sequence
// at each step, and unpacking only reshapes it. A batch that was packed on the CPU has fewer rows,
// and is left to PyTorch. Sources: Ascend/op-plugin, op_plugin/ops/opapi,
// PackPaddedSequenceKernelNpuOpApi.cpp and PadPackedSequenceKernelNpuOpApi.cpp.

#include <ATen/ops/arange.h>

#include "aten/overrides/override.h"
#include "aten/register.h"

namespace foothill::aten {
namespace {

/// As [step, sequence]: whether the sequence reaches the step. It is on the CPU.
at::Tensor is_token(const at::Tensor& batch_sizes) {
  return at::arange(batch_sizes[0].item<std::int64_t>(), batch_sizes.options())
      .lt(batch_sizes.unsqueeze(1));
}

/// Whether the call's data has a row for each step and sequence.
bool has_padding_rows(const OverriddenCall& call) {
  const at::Tensor data = call.tensor("data");
  const at::Tensor sizes = call.tensor("batch_sizes");
  return data.dim() > 0 && sizes.is_cpu() && sizes.dim() == 1 && sizes.numel() > 0 &&
         sizes.scalar_type() == at::kLong &&
         data.size(0) == sizes.numel() * sizes[0].item<std::int64_t>();
}

std::optional<Stack> pack_with_padding(const OverriddenCall& call) {
  const at::Tensor lengths = call.tensor("lengths");
  TORCH_CHECK(lengths.is_cpu(), "'lengths' argument should be a CPU tensor, but got ",
              lengths.device(), " tensor");
  if (!OverriddenCall::is_the_programs()) {
    return std::nullopt;
  }
  Stack results = call.usual();
  const at::Tensor input = call.tensor("input");
  const at::Tensor by_step = call["batch_first"].toBool() ? input.transpose(0, 1) : input;
  const std::int64_t steps = results[1].toTensor().size(0);
  if (results[0].toTensor().size(0) != steps * by_step.size(1) &&
      rules::differs(call.op.name,
                     "The packed data keeps its padding, up to the longest sequence.")) {
    results[0] = by_step.narrow(0, 0, steps).contiguous().flatten(0, 1);
  }
  return results;
}

std::optional<Stack> pad_by_reshaping(const OverriddenCall& call) {
  if (!has_padding_rows(call)) {
    return std::nullopt;
  }
  const at::Tensor tokens = is_token(call.tensor("batch_sizes"));
  const std::int64_t total = call["total_length"].toInt();
  const bool is_ragged = !tokens.all().item<bool>();
  if (total > 0 && total < tokens.size(0)) {
    return std::nullopt;  // PyTorch refuses it.
  }
  const bool as_the_card =
      (is_ragged || total > tokens.size(0)) &&
      rules::differs(call.op.name, "padding_value and total_length have no effect.");
  if (!as_the_card && !is_ragged) {
    return std::nullopt;
  }
  const at::Tensor by_step = call.tensor("data").unflatten(0, tokens.sizes());
  if (!as_the_card) {
    return call.usual({{"data", by_step.index({tokens})}});
  }
  return Stack{(call["batch_first"].toBool() ? by_step.transpose(0, 1) : by_step).contiguous(),
               tokens.sum(0)};
}

/// A recurrent layer's result has the rows of its input, with zeros for the padding.
std::optional<Stack> recur_past_padding(const OverriddenCall& call) {
  if (!has_padding_rows(call)) {
    return std::nullopt;
  }
  const at::Tensor data = call.tensor("data");
  const at::Tensor on_host = is_token(call.tensor("batch_sizes")).flatten().nonzero().flatten();
  if (on_host.numel() == data.size(0)) {
    return std::nullopt;
  }
  const at::Tensor rows = on_host.to(data.device());
  Stack results = call.usual({{"data", data.index_select(0, rows)}});
  const at::Tensor output = results[0].toTensor();
  results[0] = output.new_zeros({data.size(0), output.size(1)}).index_copy(0, rows, output);
  return results;
}

}  // namespace

void register_packed_sequences(torch::Library& library) {
  register_override(library, "_pack_padded_sequence", pack_with_padding);
  register_override(library, "_pad_packed_sequence", pad_by_reshaping);
  register_override(library, "lstm.data gru.data rnn_relu.data rnn_tanh.data", recur_past_padding);
}

}  // namespace foothill::aten

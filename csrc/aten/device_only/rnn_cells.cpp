// The fused cells that LSTM and GRU call on any device but the CPU.

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include "aten/register.h"
#include "rules/check_depth.h"

namespace foothill::aten {
namespace {

using at::Tensor;

Tensor biased(const Tensor& gates, const std::optional<Tensor>& bias) {
  if (!bias || !bias->defined()) {
    return gates;
  }
  // The card's cell takes float32 biases beside float16 gates, and gives float16.
  // Source: Ascend/op-plugin, op_plugin/ops/opapi/LstmCellKernelNpuOpApi.cpp.
  return (gates + *bias).to(gates.scalar_type());
}

std::tuple<Tensor, Tensor, Tensor> lstm_cell(const Tensor& input_gates, const Tensor& hidden_gates,
                                             const Tensor& cell,
                                             const std::optional<Tensor>& input_bias,
                                             const std::optional<Tensor>& hidden_bias) {
  const auto gates =
      (biased(hidden_gates, hidden_bias) + biased(input_gates, input_bias)).chunk(4, 1);
  const Tensor input = gates[0].sigmoid();
  const Tensor forget = gates[1].sigmoid();
  const Tensor candidate = gates[2].tanh();
  const Tensor output = gates[3].sigmoid();
  const Tensor next_cell = (forget * cell) + (input * candidate);
  return {output * next_cell.tanh(), next_cell, at::cat({input, forget, candidate, output}, 1)};
}

std::tuple<Tensor, Tensor> gru_cell(const Tensor& input_gates, const Tensor& hidden_gates,
                                    const Tensor& hidden, const std::optional<Tensor>& input_bias,
                                    const std::optional<Tensor>& hidden_bias) {
  const auto from_input = biased(input_gates, input_bias).chunk(3, 1);
  const auto from_hidden = biased(hidden_gates, hidden_bias).chunk(3, 1);
  const Tensor reset = (from_hidden[0] + from_input[0]).sigmoid();
  const Tensor update = (from_hidden[1] + from_input[1]).sigmoid();
  const Tensor candidate = (from_input[2] + from_hidden[2] * reset).tanh();
  return {((hidden - candidate) * update) + candidate,
          at::cat({reset, update, candidate, hidden, from_hidden[2]}, 1)};
}

}  // namespace

void register_rnn_cells(torch::Library& library) {
  // Above autograd too, which then differentiates the ops inside, to any order.
  for (torch::Library* target :
       {&library, &permanent_library("aten", c10::DispatchKey::AutogradPrivateUse1)}) {
    target->impl("_thnn_fused_lstm_cell", TORCH_FN(rules::Exempt<lstm_cell>::call));
    target->impl("_thnn_fused_gru_cell", TORCH_FN(rules::Exempt<gru_cell>::call));
  }
}

}  // namespace foothill::aten

#pragma once

#include <ATen/core/stack.h>
#include <c10/util/FunctionRef.h>

/// For ops whose CPU kernel cannot give the card's result, whatever its arguments' dtypes.
namespace foothill::rules {

/// Replaces the arguments on top of the stack with the results. `cpu` is PyTorch's kernel, which
/// does the same. The tensors are on the CPU or the meta device, and have been widened already.
using HostKernel = void (*)(torch::jit::Stack& stack,
                            c10::function_ref<void(torch::jit::Stack&)> cpu);

/// With `half_to_float`, a softmax takes float16 and gives float32, and its backward the reverse.
void softmax_to_float(torch::jit::Stack& stack, c10::function_ref<void(torch::jit::Stack&)> cpu);
void softmax_backward_to_half(torch::jit::Stack& stack,
                              c10::function_ref<void(torch::jit::Stack&)> cpu);

/// `renorm` also takes p=0, which counts the elements that are not zero.
void renorm_with_p_zero(torch::jit::Stack& stack, c10::function_ref<void(torch::jit::Stack&)> cpu);

/// Outside training, `native_batch_norm` still returns one statistic for each channel.
void batch_norm_with_statistics(torch::jit::Stack& stack,
                                c10::function_ref<void(torch::jit::Stack&)> cpu);

/// For p=inf, `_cdist_backward` passes the gradient to each coordinate that reaches the distance.
/// The CPU's kernel asks for equality, which a distance that was rounded no longer has.
void cdist_backward_of_rounded_distances(torch::jit::Stack& stack,
                                         c10::function_ref<void(torch::jit::Stack&)> cpu);

}  // namespace foothill::rules

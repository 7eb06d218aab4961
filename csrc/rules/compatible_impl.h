#pragma once

/// The vendor's switch that makes some ops behave as they do in PyTorch.
namespace foothill::rules {

/// What `use_compatible_impl` last set, or else whether TORCH_NPU_USE_COMPATIBLE_IMPL is 1.
bool uses_compatible_impl();
void use_compatible_impl(bool on) noexcept;

/// Whether the variable alone is set. A card reads only that to choose its kernel for `matmul`.
bool compatible_impl_variable_is_set();

}  // namespace foothill::rules

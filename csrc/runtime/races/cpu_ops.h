#pragma once

namespace at {
class Tensor;
}

namespace foothill::runtime::races {

/// Checks the tensors of PyTorch's CPU ops against the pending downloads, on every thread, until
/// none is pending. Call it after each download.
void observe_cpu_ops();

/// Checks a read of a whole tensor that is no op. True if it is of a pending download.
bool check_cpu_read(const char* op, const at::Tensor& tensor);

}  // namespace foothill::runtime::races

#include "bindings/bindings.h"

PYBIND11_MODULE(_C, module) {
  foothill::bindings::bind_autograd(module);
  foothill::bindings::bind_compiled_kernels(module);
  foothill::bindings::bind_device(module);
  foothill::bindings::bind_dry_run(module);
  foothill::bindings::bind_graphs(module);
  foothill::bindings::bind_hccl(module);
  foothill::bindings::bind_memory(module);
  foothill::bindings::bind_memory_history(module);
  foothill::bindings::bind_trace(module);
  foothill::bindings::bind_vendor_ops(module);
  foothill::bindings::bind_findings(module);
  foothill::bindings::bind_host_access(module);
  foothill::bindings::bind_interpreter(module);
  foothill::bindings::bind_interpreted_kernels(module);
}

#include "torch_adapter/autograd_fallback.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

namespace foothill::torch_adapter {

void ensure_autograd_fallback() {
  constexpr auto kKey = c10::DispatchKey::AutogradPrivateUse1;
  if (!c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(kKey)) {
    static torch::Library library(torch::Library::IMPL, "_", kKey, __FILE__, __LINE__);
    library.fallback(torch::autograd::basicAutogradNotImplementedFallback());
  }
}

}  // namespace foothill::torch_adapter

#include <torch/library.h>

#include <utility>

#include "runtime/base/immortal.h"
#include "vendor_ops/definition.h"
#include "vendor_ops/install.h"
#include "vendor_ops/kernels.h"

namespace foothill::vendor_ops {
namespace {

torch::Library& npu_library() {
  // A fragment, so that other libraries can add to the namespace.
  static auto& library = runtime::immortal<torch::Library>(torch::Library::FRAGMENT, "npu",
                                                           std::nullopt, __FILE__, __LINE__);
  return library;
}

void implement(const std::string& schema, c10::DispatchKey key, c10::BoxedKernel kernel) {
  const std::string name = schema.substr(0, schema.find('('));
  npu_library().impl(
      name.c_str(),
      torch::dispatch(key, torch::CppFunction::makeFromBoxedKernel(std::move(kernel))));
}

class CompositeKernel final : public c10::OperatorKernel {
 public:
  explicit CompositeKernel(Stack (*kernel)(const Arguments&)) : kernel_(kernel) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/, Stack* stack) const {
    finish(*stack, op.schema(), kernel_(Arguments(op.schema(), top(*stack, op.schema()))));
  }

 private:
  Stack (*kernel_)(const Arguments&);
};

}  // namespace

void define(Definition definition) {
  const Definition& kept = runtime::immortal<Definition>(std::move(definition));
  std::vector<at::Tag> tags = {at::Tag::pt2_compliant_tag};
  if (kept.is_random) {
    tags.push_back(at::Tag::nondeterministic_seeded);
  }
  npu_library().def(kept.schema.c_str(), std::as_const(tags));
  implement(kept.schema, c10::DispatchKey::PrivateUse1, device_kernel(kept));
  implement(kept.schema, c10::DispatchKey::Meta, meta_kernel(kept));
  // Without a derivative, PyTorch's fallback warns in backward and passes nothing on, as the
  // vendor's does.
  if (const auto& derivative = kept.derivative) {
    implement(kept.schema, c10::DispatchKey::Autograd, autograd_kernel(*derivative));
  }
}

void define_composite(const std::string& schema, Stack (*kernel)(const Arguments&)) {
  npu_library().def(schema.c_str());
  implement(schema, c10::DispatchKey::CompositeImplicitAutograd,
            c10::BoxedKernel::makeFromFunctor(std::make_unique<CompositeKernel>(kernel)));
}

void install() {
  define_activations();
  define_adam();
  define_attention();
  define_cross_entropy();
  define_formats();
  define_grouped_matmul();
  define_moe_permutations();
  define_moe_routing();
  define_norms();
  define_rotary();
  define_sign_bits();
}

}  // namespace foothill::vendor_ops

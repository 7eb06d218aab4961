#pragma once

#include "driver/cann/acl.h"
#include "driver/cann/releases.h"
#include "driver/kernel.h"

namespace foothill::driver {

/// CANN's kernels. Each is two functions: one checks the arguments and plans, the other enqueues.
/// Source: Ascend/op-plugin, op_plugin/utils/op_api_common.h.
class Aclnn {
 public:
  /// Throws MissingLibrary.
  Aclnn(const Acl& acl, Releases& releases) : acl_(acl), releases_(releases) {}

  /// The stream's context must be the thread's, also after the call's `workspace` has returned.
  void launch(void* stream, const KernelCall& call) const;

  class Descriptors;

 private:
  using Integers = const std::int64_t*;
  using Destroy = Function<int(const void*)>;

  const Acl& acl_;
  Releases& releases_;

  Library base_{{"libnnopbase.so"}};
  Function<void*(Integers, std::uint64_t, int, Integers, std::int64_t, int, Integers, std::uint64_t,
                 void*)>
      create_tensor_{base_, "aclCreateTensor"};
  Function<void*(void*, int)> create_scalar_{base_, "aclCreateScalar"};
  Function<void*(Integers, std::uint64_t)> create_integers_{base_, "aclCreateIntArray"};
  Destroy destroy_tensor_{base_, "aclDestroyTensor"};
  Destroy destroy_scalar_{base_, "aclDestroyScalar"};
  Destroy destroy_integers_{base_, "aclDestroyIntArray"};
  Function<int(void*)> destroy_executor_{base_, "aclDestroyAclOpExecutor"};

  // A kernel is looked up when it is called: a CANN that lacks one is still good for the others.
  Library kernels_{{"libopapi.so", "libopapi_math.so", "libopapi_nn.so"}};
};

}  // namespace foothill::driver

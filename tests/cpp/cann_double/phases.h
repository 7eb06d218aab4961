#pragma once

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <optional>

#include "descriptors.h"
#include "elements.h"

// The two calls that every kernel is made of.
namespace cann_double {

using Compute = std::function<void(int card)>;

using Size = std::uint64_t*;
using Executor = aclOpExecutor**;
using Tensor = const aclTensor*;
using Scalar = const aclScalar*;

inline constexpr std::initializer_list<aclDataType> kFloats = {ACL_FLOAT, ACL_FLOAT16, ACL_BF16};

inline void check(bool holds, const char* why) {
  require(holds, ACLNN_ERR_PARAM_INVALID, why);
}

/// Checks the descriptors of a first call, and copies them for the work that runs later.
class Arguments {
 public:
  aclTensor operator()(const aclTensor* handle, std::initializer_list<aclDataType> types = {}) {
    const aclTensor tensor = copy_of(handle);
    check(tensor.shape.size() <= 8, "The tensor cannot be larger than 8 dimensions");
    check(types.size() == 0 || std::ranges::count(types, tensor.type) == 1,
          "The tensor's type is not in the dtype support list");
    return tensor;
  }

  std::optional<aclTensor> optional(const aclTensor* handle) {
    return handle == nullptr ? std::nullopt : std::optional((*this)(handle));
  }

  aclScalar operator()(const aclScalar* handle) { return copy_of(handle); }
  Shape operator()(const aclIntArray* handle) { return copy_of(handle).values; }

  std::vector<const void*> handles;

 private:
  template <typename Type>
  Type copy_of(const Type* handle) {
    require(handle != nullptr, ACLNN_ERR_PARAM_NULLPTR, "an argument is null");
    handles.push_back(handle);
    return *machine().find<Type>(handle);
  }
};

/// `GetWorkspaceSize`. Kernels of more than two descriptors ask for a workspace, and the rest for
/// none.
inline aclnnStatus first_phase(const char* function, std::uint64_t* workspaceSize,
                               aclOpExecutor** executor,
                               const std::function<Compute(Arguments&)>& prepare) {
  return serve(function, [&] {
    const auto planned = std::make_shared<aclOpExecutor>();
    Arguments arguments;
    machine().levels_when_planned =
        std::to_string(machine().deterministic) + ' ' +
        std::to_string(machine().context().deterministic + machine().context().strong_consistency);
    planned->compute = prepare(arguments);
    planned->kernel = function;
    planned->descriptors = arguments.handles;
    planned->workspace_size = *workspaceSize = arguments.handles.size() > 2 ? 1000 : 0;
    *executor = machine().adopt(planned);
  });
}

/// Uses up the executor, whether it succeeds or not.
inline aclnnStatus second_phase(const char* function, void* workspace, std::uint64_t workspaceSize,
                                aclOpExecutor* executor, void* stream) {
  const int status = serve(function, [&] {
    const auto planned = machine().find<aclOpExecutor>(executor);
    const auto own = machine().own_stream(stream);
    check(planned->kernel == std::string(function) + "GetWorkspaceSize",
          "the executor is another kernel's");
    check(workspaceSize >= planned->workspace_size, "the workspace is too small");
    for (const void* handle : planned->descriptors) {
      machine().find<Object>(handle);
    }
    own->tasks.emplace_back([=, card = own->card.value_or(-1)] {
      if (const std::size_t size = planned->workspace_size; size > 0) {
        std::memset(machine().behind(card, workspace, size), 0xFF, size);
      }
      planned->compute(card);
    });
  });
  locked([=] { machine().objects.erase(executor); });
  return status;
}

}  // namespace cann_double

/// A kernel's second function, whose signature is the same for all.
#define SECOND_PHASE(name)                                                                       \
  aclnnStatus name(void* workspace, std::uint64_t size, aclOpExecutor* executor, void* stream) { \
    return second_phase(#name, workspace, size, executor, stream);                               \
  }

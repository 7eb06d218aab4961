#pragma once

// The interfaces of a torch.distributed backend. See Note [PyTorch versions].

#include <chrono>
#include <cstdint>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <vector>

#include "torch_adapter/version.h"

namespace foothill::torch_adapter {

#if FOOTHILL_TORCH_SINCE(9)

using c10d::Backend;
using c10d::Work;

#else

struct Backend : c10d::Backend {
  using c10d::Backend::Backend;
  virtual c10::intrusive_ptr<Options> getBackendOptions() = 0;
  virtual void setTimeout(std::chrono::milliseconds timeout) = 0;
};

struct Work : c10d::Work {
  using c10d::Work::Work;
  virtual void blockCurrentStream() = 0;
};

#endif

#if FOOTHILL_TORCH_SINCE(12)
constexpr auto kReduceScatterCoalesced = c10d::OpType::REDUCE_SCATTER_TENSOR_COALESCED;
#else
constexpr auto kReduceScatterCoalesced = c10d::OpType::COALESCED;
#endif

/// The base of a backend's own options, which are of type `Derived`.
template <typename Derived>
struct BackendOptions : c10d::Backend::Options {  // NOLINT(bugprone-crtp-*): inherited.
  using c10d::Backend::Options::Options;

#if !FOOTHILL_TORCH_SINCE(9)
  std::vector<std::uint64_t> global_ranks_in_group;
#endif
#if FOOTHILL_TORCH_SINCE(14)
  c10::intrusive_ptr<c10d::Backend::Options> clone() const override {
    return c10::make_intrusive<Derived>(static_cast<const Derived&>(*this));
  }
#endif
};

}  // namespace foothill::torch_adapter

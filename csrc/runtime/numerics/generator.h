#pragma once

#include <ATen/core/Generator.h>
#include <c10/core/Stream.h>

#include <cstdint>
#include <memory>
#include <optional>

/// Note [Random numbers in a capture]
/// During a capture, a generator's offset counts from the start of the graph: ops advance it, and
/// `get_state` and `set_state` read and change it. Each replay adds the seed and offset that the
/// generator has by then, and advances it by the graph's final offset. So a checkpoint that
/// restores the state draws the same numbers twice in every replay, and other ones in the next.
/// Source: Ascend/pytorch, torch_npu/csrc/aten/NPUGeneratorImpl.cpp.
namespace foothill::runtime {

/// A generator's state, as on the card: 16 bytes.
struct RandomState {
  std::uint64_t seed = 0;
  std::uint64_t offset = 0;
};

at::Generator make_generator(c10::DeviceIndex device);

/// Exists, and can be seeded, before the device is initialised.
const at::Generator& default_generator(c10::DeviceIndex device);

/// Seeds the default generator of every card that is or may become visible.
void seed_default_generators(std::uint64_t seed);

/// One random op's place in a generator's sequence.
class RandomDraw {
 public:
  /// Advances `given`, or else the default generator of the stream's device.
  RandomDraw(const std::optional<at::Generator>& given, c10::Stream stream);

  /// A CPU generator for the op's kernel. For a captured op, it is that of the current replay.
  at::Generator host_generator() const;

 private:
  RandomState state_;
  /// For a captured op: the generator's state at the start of the current replay.
  std::shared_ptr<const RandomState> replay_;
};

}  // namespace foothill::runtime

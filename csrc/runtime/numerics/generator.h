#pragma once

#include <ATen/core/Generator.h>

#include <optional>

namespace foothill::runtime {

/// A generator with the card's state: 16 bytes, a seed and an offset.
at::Generator make_generator(c10::DeviceIndex device);

/// Exists, and can be seeded, before the device is initialised.
const at::Generator& default_generator(c10::DeviceIndex device);

/// Seeds the default generator of every card that is or may become visible.
void seed_default_generators(std::uint64_t seed);

/// A CPU generator for one random op, derived from the seed and offset of `given` (or of the
/// device's default generator), whose offset advances.
at::Generator draw_host_generator(const std::optional<at::Generator>& given,
                                  c10::DeviceIndex device);

}  // namespace foothill::runtime

#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace foothill::vendor_ops {

/// In `Sharding::results`: the result is the sum of those of all devices.
inline constexpr std::int64_t kPartialSum = -1;
/// In `Sharding::results`: every device gets the whole result.
inline constexpr std::int64_t kWholeResult = -2;

/// One way to split a call among devices, each of which then runs the same op on its part.
struct Sharding {
  /// The tensors that are split, each with its dimension. Every device has all of the others. A
  /// list stands for each of its tensors, and an int is divided by the number of devices.
  std::vector<std::pair<std::string_view, std::int64_t>> arguments;
  /// For each result that is a tensor and not None, the dimension to concatenate the parts along,
  /// or one of the two constants above.
  std::vector<std::int64_t> results;
};
using Shardings = std::vector<Sharding>;

/// One sharding for each dimension below `dims`, which splits `arguments` and the first
/// `split_results` results alike. The `summed_results` that follow are partial sums.
inline Shardings along_leading_dims(std::int64_t dims,
                                    std::initializer_list<std::string_view> arguments,
                                    std::size_t split_results, std::size_t summed_results = 0) {
  Shardings shardings;
  for (std::int64_t dim = 0; dim < dims; ++dim) {
    Sharding& sharding = shardings.emplace_back();
    for (const std::string_view name : arguments) {
      sharding.arguments.emplace_back(name, dim);
    }
    sharding.results.assign(split_results, dim);
    sharding.results.resize(split_results + summed_results, kPartialSum);
  }
  return shardings;
}

}  // namespace foothill::vendor_ops

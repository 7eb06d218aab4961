#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

/// The work that a dry run has been given, whether it computed it or not.
namespace foothill::runtime::dry {

struct Traffic {
  std::uint64_t calls = 0;
  std::uint64_t bytes = 0;
};

struct Counts {
  double flops = 0;
  /// By the collective's name and the size of its group.
  std::map<std::pair<std::string, int>, Traffic> collectives;
};

void count_flops(double flops);
void count_collective(const char* name, int ranks, std::uint64_t bytes);

/// What has been counted since the last call.
Counts take_counts();

}  // namespace foothill::runtime::dry

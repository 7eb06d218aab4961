#include "runtime/races/forward_sites.h"

#include <ATen/SequenceNumber.h>

#include <vector>

namespace foothill::runtime::forward_sites {
namespace {

constexpr std::size_t kRemembered = std::size_t{1} << 16U;

struct NodeSite {
  std::uint64_t number = 0;
  Site site = Site::kUnknown;
};

thread_local std::uint64_t nodes_seen = 0;
thread_local std::vector<NodeSite> ring;

}  // namespace

void note(Site site) {
  const std::uint64_t nodes = at::sequence_number::peek();
  if (nodes != nodes_seen) {
    nodes_seen = nodes;
    ring.resize(kRemembered);
    ring[(nodes - 1) % kRemembered] = {.number = nodes - 1, .site = site};
  }
}

Site find(std::uint64_t number) {
  const NodeSite entry = ring.empty() ? NodeSite() : ring[number % kRemembered];
  return entry.number == number ? entry.site : Site::kUnknown;
}

}  // namespace foothill::runtime::forward_sites

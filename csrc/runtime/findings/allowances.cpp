#include "runtime/findings/allowances.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::runtime {
namespace {

struct Allowances {
  std::map<std::uint64_t, Allowance> in_force;
  std::uint64_t made = 0;
};

Allowances& allowances() {
  static auto& instance = immortal<Allowances>();
  return instance;
}

bool anything_is_allowed() {
  const Lock lock;
  return !allowances().in_force.empty();
}

bool matches(const Allowance& allowance, std::string_view op, const SourceLine& source) {
  return (allowance.op.empty() || op == allowance.op || op.ends_with("::" + allowance.op)) &&
         (allowance.path.empty() ||
          ('/' + source.file + '/').find('/' + allowance.path + '/') != std::string::npos) &&
         allowance.line.value_or(source.line) == source.line;
}

}  // namespace

std::uint64_t allow(Allowance allowance) {
  const Lock lock;
  allowances().in_force.emplace(++allowances().made, std::move(allowance));
  return allowances().made;
}

void disallow(std::uint64_t id) {
  const Lock lock;
  allowances().in_force.erase(id);
}

bool is_allowed(const char* op, Site site) {
  if (!anything_is_allowed()) {
    return false;
  }
  const SourceLine source = interpreter().locate(site);
  const Lock lock;
  return std::ranges::any_of(allowances().in_force,
                             [&](const auto& entry) { return matches(entry.second, op, source); });
}

bool is_allowed(const char* op) {
  return anything_is_allowed() && is_allowed(op, interpreter().current_site());
}

}  // namespace foothill::runtime

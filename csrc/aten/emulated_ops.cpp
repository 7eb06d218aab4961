#include "aten/emulated_ops.h"

#include <set>
#include <utility>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::aten {
namespace {

std::set<std::string>& emulated_names() {
  static auto& names = runtime::immortal<std::set<std::string>>();
  return names;
}

}  // namespace

void emulate(std::string name) {
  const runtime::Lock lock;
  emulated_names().insert(std::move(name));
}

bool is_emulated_op(const std::string& name) {
  const runtime::Lock lock;
  return emulated_names().contains(name);
}

}  // namespace foothill::aten

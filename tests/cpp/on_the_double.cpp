#include "on_the_double.h"

#include <cstdlib>
#include <mutex>
#include <string>

#include "aten/install.h"
#include "driver/cann/cann.h"
#include "runtime/base/context.h"
#include "runtime/memory/allocator.h"
#include "runtime/memory/pinned.h"

namespace foothill::tests {

void OnTheDouble::SetUp() {
  static std::once_flag once;
  std::call_once(once, [] {
    setenv("FAKE_CARDS", "2", 1);
    setenv("FAKE_MEMORY_MIB", std::to_string(kCardMemory >> 20U).c_str(), 1);
    runtime::set_driver(driver::make_cann());
    aten::install();
    runtime::initialize();
  });
  runtime::allocator().emptyCache();
  runtime::pinned_allocator().empty_cache();
}

}  // namespace foothill::tests

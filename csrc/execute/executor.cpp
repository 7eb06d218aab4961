#include "execute/executor.h"

#include "execute/dry/executor.h"
#include "execute/in_place.h"
#include "execute/staged.h"
#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/dry/mode.h"

namespace foothill::execute {

const Executor& executor() {
  static const Executor& chosen = []() -> const Executor& {
    if (!runtime::driver().host_addressable()) {
      return staged();
    }
    return runtime::dry::is_on() ? dry::executor() : runtime::immortal<InPlace>();
  }();
  return chosen;
}

}  // namespace foothill::execute

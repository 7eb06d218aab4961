#include "execute/executor.h"

#include "execute/in_place.h"
#include "execute/staged.h"
#include "runtime/base/context.h"
#include "runtime/base/immortal.h"

namespace foothill::execute {

const Executor& executor() {
  static const Executor& chosen =
      runtime::driver().host_addressable() ? runtime::immortal<InPlace>() : staged();
  return chosen;
}

}  // namespace foothill::execute

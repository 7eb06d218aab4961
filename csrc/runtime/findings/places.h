#pragma once

#include <string>
#include <string_view>

#include "runtime/base/interpreter.h"

/// Places in the program, as messages show them. None of this may be called under the lock.
namespace foothill::runtime {

/// `file:line`, from the working directory if the file is below it.
std::string where(Site site);

/// The site's callers, and in backward its forward line, each part on a new line that starts with
/// `indent`. Empty if it has neither.
std::string describe_callers(Site site, std::string_view indent = "  ");

}  // namespace foothill::runtime

#include "runtime/base/interpreter.h"

#include <c10/util/Exception.h>

#include "runtime/base/immortal.h"

namespace foothill::runtime {
namespace {

Interpreter*& current() {
  static Interpreter* instance = &immortal<Interpreter>();
  return instance;
}

}  // namespace

void Interpreter::raise_race(const std::string& report) {
  C10_THROW_ERROR(Error, report);
}

void Interpreter::warn_of_race(const std::string& report) {
  TORCH_WARN(report);
}

void Interpreter::raise_limit(const std::string& message, bool /*is_value_error*/) {
  C10_THROW_ERROR(Error, message);
}

void Interpreter::warn_of_limit(const std::string& message) {
  TORCH_WARN(message);
}

Interpreter& interpreter() {
  return *current();
}

void set_interpreter(Interpreter& replacement) {
  current() = &replacement;
}

}  // namespace foothill::runtime

#pragma once

#include <c10/util/FunctionRef.h>

#include <string>
#include <vector>

#include "check/record.h"

namespace foothill::runtime {

using check::Site;

struct SourceLine {
  std::string file;
  int line = 0;
  std::string function;
};

/// How the program came to a line.
struct Callers {
  /// A few of them, innermost first, with the user's own among them.
  std::vector<SourceLine> lines;
  /// In backward: the line that ran the op's forward. Otherwise its file is empty.
  SourceLine forward;
};

/// What the runtime needs from Python. This class stands in where there is none, as in C++ tests.
/// Every method may wait for the GIL: see Note [One lock].
class Interpreter {
 public:
  Interpreter() = default;
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  virtual ~Interpreter() = default;

  /// The calling thread's innermost line outside PyTorch and Foothill.
  virtual Site current_site() { return Site::kUnknown; }
  /// If `site` is the calling thread's line: a site that also knows the thread's callers. This
  /// walks the stack, so it is for findings and collectives, and not for every op.
  virtual Site with_callers(Site site) { return site; }
  /// Empty unless the site is from `with_callers`.
  virtual Callers callers(Site /*site*/) { return {}; }
  /// Has an empty file for an unknown site.
  virtual SourceLine locate(Site /*site*/) { return {}; }

  [[noreturn]] virtual void raise_race(const std::string& report);
  virtual void warn_of_race(const std::string& report);
  [[noreturn]] virtual void raise_limit(const std::string& message, bool is_value_error);
  virtual void warn_of_limit(const std::string& message);

  /// Runs `wait` without the GIL, in case the thread that it waits for needs it.
  virtual void block(c10::function_ref<void()> wait) { wait(); }
  /// Whether another thread runs Python, and so could end a wait.
  virtual bool has_other_threads() { return false; }
  /// Runs Python's signal handlers, and throws what they raise.
  virtual void check_signals() {}
  /// Runs `work`, and makes its warnings Python's, for callers whose binding does not.
  virtual void relay_warnings(c10::function_ref<void()> work) { work(); }
};

Interpreter& interpreter();
/// Call it before the device is used. The object must never be destroyed.
void set_interpreter(Interpreter& replacement);

}  // namespace foothill::runtime

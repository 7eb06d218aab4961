#pragma once

#include <cstdio>
#include <cstdlib>

namespace cann_double {

inline int setting(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : static_cast<int>(std::strtol(value, nullptr, 10));
}

inline void log_call(const char* function) {
  const char* path = std::getenv("FAKE_CALLS");
  if (std::FILE* log = path == nullptr ? nullptr : std::fopen(path, "a")) {
    std::fprintf(log, "%s\n", function);
    std::fclose(log);
  }
}

}  // namespace cann_double

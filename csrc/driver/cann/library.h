#pragma once

#include <memory>
#include <string>
#include <vector>

#include "driver/driver.h"

namespace foothill::driver {

/// A library or one of its symbols could not be found.
class MissingLibrary : public DriverError {
 public:
  using DriverError::DriverError;
};

/// A shared library, loaded for as long as this object lives.
class Library {
 public:
  /// Searches where the dynamic loader does. A library that comes whole or in parts has several
  /// names, of which one must load. Throws MissingLibrary.
  explicit Library(const std::vector<std::string>& names);

  /// Throws MissingLibrary.
  void* address(const std::string& symbol) const;

 private:
  std::vector<std::unique_ptr<void, int (*)(void*)>> parts_;
};

template <typename Signature>
struct Function;

/// A C function of a library, which must outlive it.
template <typename Result, typename... Args>
struct Function<Result(Args...)> {
  Function(const Library& library, const char* symbol)
      : name(symbol), call(reinterpret_cast<Result (*)(Args...)>(library.address(symbol))) {}

  const char* name;
  Result (*call)(Args...);
};

}  // namespace foothill::driver

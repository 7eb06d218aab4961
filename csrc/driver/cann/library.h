#pragma once

#include <memory>
#include <string>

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
  /// Searches where the dynamic loader does. Throws MissingLibrary.
  explicit Library(std::string name);

  /// Throws MissingLibrary.
  template <typename Signature>
  Signature* function(const char* symbol) const {
    return reinterpret_cast<Signature*>(address(symbol));
  }

 private:
  void* address(const char* symbol) const;

  std::string name_;
  std::unique_ptr<void, int (*)(void*)> handle_;
};

}  // namespace foothill::driver

#include "driver/cann/acl.h"

#include <string>

namespace foothill::driver {

void Acl::check(std::string_view function, int status) const {
  if (status != 0) {
    fail(function, "error code is " + std::to_string(status));
  }
}

void Acl::fail(std::string_view function, std::string_view how) const {
  std::string message = "NPU function error: call ";
  message.append(function).append(" failed, ").append(how);
  if (const char* detail = recent_error.call(); detail != nullptr && *detail != '\0') {
    message.append("\n").append(detail);
  }
  throw DriverError(message);
}

std::optional<Function<int(std::int32_t, std::uint8_t*)>> Acl::device_uuid() const {
  try {
    return {{lib_, "aclrtDeviceGetUuid"}};
  } catch (const MissingLibrary&) {
    return std::nullopt;
  }
}

std::int32_t Acl::runtime_version() const {
  std::int32_t version = 0;
  try {
    std::string package = "runtime";
    (*this)(Function<int(char*, std::int32_t*)>(lib_, "aclsysGetVersionNum"), package.data(),
            &version);
  } catch (const MissingLibrary&) {
    return 0;
  }
  return version;
}

}  // namespace foothill::driver

#include <ATen/core/dispatch/Dispatcher.h>
#include <gtest/gtest.h>

#include <set>
#include <string>

#include "rules/kernel_limits.h"
#include "rules/native_ops.h"
#include "rules/table.h"

namespace foothill::rules {
namespace {

bool is_a_source(std::string_view text) {
  return text.starts_with("hicann/") || text.starts_with("Ascend/");
}

TEST(Records, NameTheirSourceIfTheyRefuseOrChangeAnything) {
  for (const OpRecord& record : records()) {
    if (record.check != nullptr || !record.channels_last_error.empty() ||
        record.adjustment != nullptr) {
      for (const std::string_view overload : words_of(record.overloads)) {
        EXPECT_TRUE(is_a_source(record.source) || is_a_source(limits_of(overload).source))
            << overload;
      }
    }
  }
}

TEST(KernelLimits, NameTheirSource) {
  std::set<std::string_view> kernels;
  for (const auto& [overload, limits] : kernel_limits()) {
    if (!limits.rules.empty()) {
      EXPECT_TRUE(is_a_source(limits.source)) << overload;
      kernels.insert(limits.kernel);
    }
  }
  EXPECT_GE(kernels.size(), 500);
}

TEST(Records, HoldEachOverloadOnce) {
  std::set<std::string_view> seen;
  for (const OpRecord& record : records()) {
    for (const std::string_view overload : words_of(record.overloads)) {
      EXPECT_TRUE(seen.insert(overload).second) << overload;
    }
  }
}

TEST(Records, FitPyTorchsSchemas) {
  for (const OpRecord& record : records()) {
    for (const std::string_view overload : words_of(record.overloads)) {
      const auto op = find_aten_op(overload);
      const auto has = [&](std::string_view name) {
        return op && (name.empty() || op->schema().argumentIndexWithName(name));
      };
      for (const ArgumentRecord& argument : record.arguments) {
        EXPECT_TRUE(has(argument.name)) << overload << ", " << argument.name;
        EXPECT_TRUE(has(argument.written_if)) << overload << ", " << argument.written_if;
      }
    }
  }
}

}  // namespace
}  // namespace foothill::rules

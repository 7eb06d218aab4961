#include <ATen/core/dispatch/Dispatcher.h>
#include <gtest/gtest.h>

#include <set>
#include <string>

#include "rules/native_ops.h"
#include "rules/table.h"

namespace foothill::rules {
namespace {

TEST(Records, NameTheirSourceIfTheyRefuseOrChangeAnything) {
  std::set<std::string_view> with_limits;
  for (const OpRecord& record : records()) {
    if (!record.kernel.empty() || !record.channels_last_error.empty() ||
        record.adjustment != nullptr) {
      EXPECT_TRUE(record.source.starts_with("hicann/") || record.source.starts_with("Ascend/"))
          << record.overloads;
      with_limits.insert(record.overloads.substr(0, record.overloads.find_first_of(" .")));
    }
  }
  EXPECT_GE(with_limits.size(), 150);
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
        return op && (name.empty() || name == "*" || op->schema().argumentIndexWithName(name));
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

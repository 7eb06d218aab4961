#include "ops/limits/dtype_table.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <gtest/gtest.h>

#include <set>
#include <string>

#include "ops/limits/native_ops.h"

namespace foothill::ops {
namespace {

TEST(DtypeTable, EveryRowNamesItsSourceAndFitsPyTorchsSchemas) {
  std::set<std::string> covered;
  for (const DtypeRow& row : dtype_table()) {
    EXPECT_TRUE(row.source.starts_with("hicann/") || row.source.starts_with("Ascend/"))
        << row.overloads;
    for (const std::string_view overload : words_of(row.overloads)) {
      const std::size_t dot = overload.find('.');
      const std::string name(overload.substr(0, dot));
      const auto op = c10::Dispatcher::singleton().findSchema(
          {"aten::" + name,
           std::string(dot == std::string_view::npos ? "" : overload.substr(dot + 1))});
      EXPECT_TRUE(op && (row.argument == "*" || op->schema().argumentIndexWithName(row.argument)))
          << overload << ", " << row.argument;
      covered.insert(name.substr(0, name.find_last_not_of('_') + 1));
    }
  }
  EXPECT_GE(covered.size(), 150);
}

}  // namespace
}  // namespace foothill::ops

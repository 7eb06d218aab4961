#include "rules/table.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <array>
#include <string>
#include <unordered_map>

#include "rules/native_ops.h"
#include "rules/ops/activations.h"
#include "rules/ops/images.h"
#include "rules/ops/indexing.h"
#include "rules/ops/layers.h"
#include "rules/ops/pointwise.h"
#include "rules/ops/reductions.h"
#include "rules/ops/tensors.h"
#include "runtime/base/immortal.h"

namespace foothill::rules {
namespace {

template <std::size_t... Sizes>
constexpr auto join(const std::array<OpRecord, Sizes>&... groups) {
  std::array<OpRecord, (Sizes + ...)> all{};
  auto next = all.begin();
  ((next = std::ranges::copy(groups, next).out), ...);
  return all;
}

constexpr auto kRecords = join(kActivationOps, kImageOps, kIndexingOps, kLayerOps, kPointwiseOps,
                               kReductionOps, kTensorOps);
constexpr OpRecord kEmptyRecord{};

}  // namespace

std::span<const OpRecord> records() {
  return kRecords;
}

const OpRecord& record_of(std::string_view overload) {
  static const auto& index = []() -> auto& {
    auto& made = runtime::immortal<std::unordered_map<std::string_view, const OpRecord*>>();
    for (const OpRecord& record : kRecords) {
      for (const std::string_view name : words_of(record.overloads)) {
        made.emplace(name, &record);
      }
    }
    return made;
  }();
  const auto found = index.find(overload);
  return found == index.end() ? kEmptyRecord : *found->second;
}

std::optional<c10::OperatorHandle> find_aten_op(std::string_view overload) {
  const std::size_t dot = std::min(overload.find('.'), overload.size());
  return c10::Dispatcher::singleton().findSchema(
      {"aten::" + std::string(overload.substr(0, dot)),
       std::string(overload.substr(std::min(dot + 1, overload.size())))});
}

}  // namespace foothill::rules

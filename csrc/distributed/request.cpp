#include "distributed/request.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <array>

#include "distributed/dry_payload.h"
#include "execute/access.h"
#include "execute/alias.h"
#include "rules/adjustments.h"
#include "rules/formats.h"
#include "runtime/base/context.h"
#include "runtime/findings/hazards.h"
#include "runtime/findings/limits.h"

namespace foothill::distributed {
namespace {

struct HcclType {
  at::ScalarType type;
  /// What HCCL's errors call it, if it cannot be reduced.
  const char* unreducible_as = nullptr;
};

// Ascend/pytorch, torch_npu/csrc/distributed: HCCLUtils.cpp, and checkSupportedDataType in
// ProcessGroupHCCL.cpp. HCCL cannot even move a dtype that is missing here.
constexpr auto kHcclTypes = std::to_array<HcclType>({
    {.type = at::kChar},
    {.type = at::kShort},
    {.type = at::kInt},
    {.type = at::kLong},
    {.type = at::kHalf},
    {.type = at::kBFloat16},
    {.type = at::kFloat},
    {.type = at::kDouble, .unreducible_as = "at::kDouble"},
    {.type = at::kBool, .unreducible_as = "at::kByte/at::kBool"},
    {.type = at::kByte, .unreducible_as = "at::kByte/at::kBool"},
    {.type = at::kUInt16, .unreducible_as = "at::ScalarType::UInt16"},
    {.type = at::kUInt32, .unreducible_as = "at::ScalarType::UInt32"},
    {.type = at::kUInt64, .unreducible_as = "at::ScalarType::UInt64"},
    {.type = at::kFloat8_e4m3fn, .unreducible_as = "at::ScalarType::Float8_e4m3fn"},
    {.type = at::kFloat8_e5m2, .unreducible_as = "at::ScalarType::Float8_e5m2"},
});

const HcclType* hccl_type(at::ScalarType type) {
  const auto* found = std::ranges::find(kHcclTypes, type, &HcclType::type);
  return found == kHcclTypes.end() ? nullptr : found;
}

/// HCCL's own check, which follows the vendor's. Sources: hicann/hccl, CheckReduceOp in
/// src/ops/op_common/op_common.cc, and the page that chip/family.h names.
bool can_reduce(const chip::Family& family, at::ScalarType type, c10d::ReduceOp::RedOpType op) {
  const bool compares = op == c10d::ReduceOp::MIN || op == c10d::ReduceOp::MAX;
  switch (type) {
    case at::kShort:
      return family.reduces_int16 && op != c10d::ReduceOp::PRODUCT &&
             (family.compares_int16 || !compares);
    case at::kBFloat16:
      return family.has_bfloat16 && op != c10d::ReduceOp::PRODUCT;
    case at::kLong:
      return family.reduces_int64;
    default:
      return true;
  }
}

template <typename List>
void append(List& list, const List& more) {
  list.insert(list.end(), more.begin(), more.end());
}

}  // namespace

Span Request::read(const at::Tensor& tensor, Strides strides) {
  return add(tensor, strides, Use::kRead);
}

Span Request::read_copy(const at::Tensor& tensor) {
  return add(tensor, Strides::kContiguous, Use::kReadCopy);
}

Span Request::write(const at::Tensor& tensor, Strides strides) {
  return add(tensor, strides, Use::kWrite);
}

Span Request::update(const at::Tensor& tensor, Strides strides) {
  return add(tensor, strides, Use::kUpdate);
}

int Request::member(std::int64_t candidate, const char* what) const {
  TORCH_CHECK_VALUE(candidate >= 0 && candidate < size, schedule.name, ": invalid ", what, " rank ",
                    candidate, " in a group of ", size);
  return static_cast<int>(candidate);
}

void Request::reduce_with(const c10d::ReduceOp& op, const char* function, Widening widening) {
  using c10d::ReduceOp;
  TORCH_CHECK(op.op_ < ReduceOp::UNUSED, "Unhandled ReduceOp");
  schedule.op = op.op_;
  const bool bitwise = schedule.op == ReduceOp::BAND || schedule.op == ReduceOp::BOR ||
                       schedule.op == ReduceOp::BXOR;
  const chip::Family& family = *runtime::current_chip().family;
  for (const auto& [spans, output, first] : schedule.reductions) {
    const at::ScalarType type = spans.front().type;
    const auto same_type = [type](const Span& span) { return span.type == type; };
    TORCH_CHECK(std::ranges::all_of(spans, same_type) && (!output || same_type(*output)),
                "Tensors must have identical type");
    const bool widened =
        widening == Widening::kBytesAndBools && (type == at::kBool || type == at::kByte);
    const HcclType* const known = hccl_type(type);
    const bool is_extra =
        family.reduces_float64_and_uint64 && (type == at::kDouble || type == at::kUInt64);
    if (known != nullptr && known->unreducible_as != nullptr && !widened && !is_extra) {
      refuse(c10::str("HCCL ", function, ": Unsupported data type ", known->unreducible_as));
    }
    if (bitwise) {
      refuse(c10::str("Cannot use ReduceOp.", name_of(schedule.op), " with HCCL"));
    }
    const bool integral = c10::isIntegralType(type, /*includeBool=*/true);
    if (!can_reduce(family, type, schedule.op)) {
      refuse(c10::str("HCCL ", function, ": EI0003, reduceop is [", name_of(schedule.op),
                      "] data type[", c10::getDtypeNames(type).first, "] not supported"));
    }
    if (schedule.op == ReduceOp::AVG && integral && !family.averages_integers && !on_host) {
      runtime::hazards::warn(
          schedule.name,
          "This chip ends an AVG with a true division in place, which PyTorch refuses for "
          "integers. Here the quotient is truncated. Take the SUM, and divide it.",
          schedule.site);
    }
    if (schedule.op == ReduceOp::PREMUL_SUM && integral) {
      refuse("PreMulSum Data type must be half, float, bfloat16 or double");
    }
    const bool sums = schedule.op == ReduceOp::SUM || schedule.op == ReduceOp::AVG ||
                      schedule.op == ReduceOp::PREMUL_SUM;
    TORCH_CHECK((integral || !bitwise) && (sums || !c10::isComplexType(type)) &&
                    (integral || c10::isFloatingType(type) || c10::isComplexType(type)),
                "ReduceOp.", name_of(schedule.op), " has no meaning for ", type, " tensors");
  }
  if (schedule.op != ReduceOp::PREMUL_SUM) {
    return;
  }
  const auto* const premul =
      dynamic_cast<const c10d::NCCLPreMulSumSupplement*>(op.supplement_.get());
  TORCH_CHECK(premul != nullptr, "ReduceOp.PREMUL_SUM needs a factor");
  const at::Tensor& factor = premul->tensor_factor;
  // Source: ProcessGroupHCCL.cpp reads only `double_factor`, which is then 0.
  if (!factor.defined() ||
      (runtime::limits::enforced() && !on_host &&
       rules::differs(schedule.name, "A tensor as the factor of PREMUL_SUM counts as 0."))) {
    schedule.factor = at::scalar_tensor(premul->double_factor, at::kDouble);
  } else if (factor.is_cpu()) {
    schedule.factor = factor.detach().clone().squeeze();
  } else {
    add(factor, Strides::kAny, Use::kFactor);
    schedule.factor = execute::by_address(factor, c10::kCPU).squeeze();
  }
}

void Request::absorb(const Request& other) {
  append(schedule.operands, other.schedule.operands);
  append(schedule.stagings, other.schedule.stagings);
  append(schedule.sends, other.schedule.sends);
  append(schedule.receives, other.schedule.receives);
  schedule.dry_task.absorb(other.schedule.dry_task);
  append(accesses, other.accesses);
  append(inputs, other.inputs);
  append(outputs, other.outputs);
}

Span Request::add(const at::Tensor& tensor, Strides strides, Use use) {
  check(tensor, strides);
  const bool written = use == Use::kWrite || use == Use::kUpdate;
  if (written) {
    at::assert_no_internal_overlap(tensor);
  }
  // Reports show a call's inputs, or its outputs if it has no input of its own.
  if (use != Use::kFactor && (!written || inputs.empty())) {
    if (!written && inputs.empty()) {
      schedule.operands.clear();
    }
    schedule.operands.push_back({.type = tensor.scalar_type(), .count = tensor.numel()});
  }
  (written ? outputs : inputs).push_back(tensor);
  at::Tensor host = execute::by_address(tensor, c10::kCPU);
  if (runtime::dry::is_on() && !on_host) {
    dry_payload::add(schedule, host, /*read=*/use != Use::kWrite, written);
  }
  if (tensor.numel() > 0) {
    // Also with the checker off: calls that overlap must take turns.
    accesses.push_back(
        {.bytes = execute::footprint(tensor), .write = written, .block = tensor.storage().data()});
  }
  if (use == Use::kReadCopy || !host.is_contiguous() || host.is_conj() || host.is_neg()) {
    schedule.stagings.push_back({.alias = host,
                                 .dense = at::empty(host.sizes(), host.scalar_type()),
                                 .read = use != Use::kWrite,
                                 .written = written});
    host = schedule.stagings.back().dense;
  }
  return {.data = static_cast<std::byte*>(host.mutable_data_ptr()),
          .count = host.numel(),
          .type = host.scalar_type()};
}

void Request::check(const at::Tensor& tensor, Strides strides) {
  if (on_host) {
    TORCH_CHECK(tensor.is_cpu() && tensor.layout() == at::kStrided,
                "foothill: with --world-size, a gloo group takes only dense tensors on the host");
    return;
  }
  TORCH_CHECK(tensor.device().type() == runtime::kNpu && tensor.layout() == at::kStrided &&
                  !tensor.is_nested(),
              "Tensors must be NPU and dense");
  TORCH_CHECK(!device.has_index() || tensor.device() == device,
              "Tensors must be on same NPU device");
  if (tensor.storage_offset() != 0 && rules::formats::is_internal(*tensor.unsafeGetTensorImpl())) {
    refuse("For a tensor of internal format, it's storage_offset must be 0");
  }
  device = tensor.device();
  execute::check_bounds(tensor);
  if (strides == Strides::kContiguous && !tensor.is_contiguous(tensor.suggest_memory_format())) {
    refuse("Tensors must be contiguous");
  }
  if (strides == Strides::kDense && !tensor.is_non_overlapping_and_dense()) {
    refuse("Tensors must be non-overlapping and dense");
  }
  if (hccl_type(tensor.scalar_type()) == nullptr) {
    refuse("Unsupported data type for HCCL process group");
  }
}

void Request::refuse(const std::string& message) const {
  if (!on_host) {
    runtime::limits::refuse(schedule.name, message, runtime::kCollectiveNotSupported);
  }
}

}  // namespace foothill::distributed

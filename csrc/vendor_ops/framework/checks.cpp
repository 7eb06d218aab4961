#include "vendor_ops/framework/checks.h"

#include <algorithm>
#include <bit>
#include <string>

#include "rules/dtypes.h"
#include "runtime/base/context.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

constexpr std::initializer_list<at::ScalarType> kFloats = {at::kFloat, at::kHalf, at::kBFloat16};
constexpr std::initializer_list<at::ScalarType> kHalves = {at::kHalf, at::kBFloat16};

std::string unsupported_dtype(std::string_view name, at::ScalarType dtype,
                              std::initializer_list<at::ScalarType> dtypes) {
  std::string list;
  for (const at::ScalarType supported : dtypes) {
    if (const std::string entry = c10::str(rules::cann_name(supported), ',');
        list.find(entry) == list.npos) {
      list += entry;
    }
  }
  return c10::str("Tensor ", name, " not implemented for ", rules::cann_name(dtype),
                  ", should be in dtype support list [", list, "].");
}

bool has_dtype(const at::Tensor& tensor, std::initializer_list<at::ScalarType> dtypes) {
  return !tensor.defined() || std::ranges::find(dtypes, tensor.scalar_type()) != dtypes.end();
}

}  // namespace

void not_implemented_if(const Arguments& args, bool asked, std::string_view what) {
  TORCH_CHECK_NOT_IMPLEMENTED(!asked, "foothill does not implement ", what, " in ", args.op());
}

void not_implemented_with(const Arguments& args, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const c10::IValue* value = args.find(name);
    not_implemented_if(args, value != nullptr && !value->isNone(), name);
  }
}

bool runs_on(const std::vector<const chip::Family*>& families) {
  return std::ranges::find(families, runtime::current_chip().family) != families.end();
}

bool has_910b_limits() {
  return runtime::limits::enforced() && runs_on(a2_and_a3());
}

bool is_power_of_two_up_to(std::int64_t value, std::int64_t most) {
  return value <= most && std::has_single_bit(static_cast<std::uint64_t>(value));
}

void require_one_of(const Arguments& args, std::string_view name,
                    std::initializer_list<std::int64_t> values) {
  if (!args[name].isNone()) {
    const std::int64_t value = args.integer(name);
    require(args, std::ranges::find(values, value) != values.end(), name, " should be one of ",
            c10::IntArrayRef(values), ", but got ", value);
  }
}

void require_one_of(const Arguments& args, std::string_view name,
                    std::initializer_list<std::string_view> values) {
  if (!args[name].isNone()) {
    const std::string_view value = args.text(name);
    require(args, std::ranges::find(values, value) != values.end(), name, " should be one of ",
            c10::ArrayRef(values), ", but got '", value, "'");
  }
}

void require_rank(const Arguments& args, std::string_view name, std::int64_t rank) {
  if (const at::Tensor tensor = args.tensor(name); tensor.defined()) {
    require(args, tensor.dim() == rank, "The dims of input ", name, " should be ", rank,
            " dimensional, but got ", tensor.dim(), "-dimensional.");
  }
}

void require_shape(const Arguments& args, std::string_view name, c10::IntArrayRef shape) {
  if (const at::Tensor tensor = args.tensor(name); tensor.defined()) {
    require(args, tensor.sizes() == shape, name, " should have shape ", shape, ", but got ",
            tensor.sizes());
  }
}

void require_numel(const Arguments& args, std::string_view name,
                   std::initializer_list<std::int64_t> counts) {
  if (const at::Tensor tensor = args.tensor(name); tensor.defined()) {
    require(args, std::ranges::find(counts, tensor.numel()) != counts.end(),
            "the number of elements of ", name, " should be one of ", c10::IntArrayRef(counts),
            ", but its shape is ", tensor.sizes());
  }
}

void require_dtype(const Arguments& args, std::string_view name,
                   std::initializer_list<at::ScalarType> dtypes) {
  if (const at::Tensor tensor = args.tensor(name); !has_dtype(tensor, dtypes)) {
    require(args, false, unsupported_dtype(name, tensor.scalar_type(), dtypes));
  }
}

void limit_dtype(const Arguments& args, std::string_view name,
                 std::initializer_list<at::ScalarType> dtypes) {
  const at::Tensor tensor = args.tensor(name);
  // These lists are the 910B's. The 950's are wider, and only the table of kernel limits has them.
  if (!has_dtype(tensor, dtypes) && !runs_on(only_950())) {
    limit(args, false, unsupported_dtype(name, tensor.scalar_type(), dtypes));
  }
}

void check_floats(const Arguments& args, std::string_view name) {
  check_floats(args, name, args.tensor(name));
}

void check_floats(const Arguments& args, std::string_view name, const at::Tensor& tensor) {
  if (!has_dtype(tensor, kFloats)) {
    const std::string message = unsupported_dtype(name, tensor.scalar_type(), kFloats);
    require(args, tensor.scalar_type() == at::kDouble, message);
    limit(args, false, message);
  }
}

void check_halves(const Arguments& args, std::string_view name) {
  if (!has_dtype(args.tensor(name), {at::kFloat, at::kDouble})) {
    require_dtype(args, name, kHalves);
  }
  limit_dtype(args, name, kHalves);
}

void check_indices(const Arguments& args, std::string_view name, at::ScalarType dtype) {
  if (!has_dtype(args.tensor(name), {at::kInt, at::kLong})) {
    require_dtype(args, name, {dtype});
  }
  limit_dtype(args, name, {dtype});
}

}  // namespace foothill::vendor_ops

#include "driver/cann/aclnn.h"

#include <array>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

namespace foothill::driver {
namespace {

/// `aclDataType`.
int code_of(DataType type) {
  // In the order of DataType.
  constexpr std::array kCodes = {12, 2, 6, 3, 9, 4, 1, 27, 0, 11, 16, 17};
  return kCodes.at(static_cast<std::size_t>(type));
}

/// `aclFormat`, as the vendor's backend picks it: NCL, NCHW, NCDHW, or else ND.
int format_of(std::size_t rank) {
  constexpr std::array kFormats = {2, 2, 2, 47, 0, 30};
  return rank < kFormats.size() ? kFormats[rank] : kFormats[0];
}

}  // namespace

/// Turns a call's arguments into C's, and owns the descriptors among them.
class Aclnn::Descriptors {
 public:
  explicit Descriptors(const Aclnn& aclnn) : aclnn_(aclnn) {}
  Descriptors(const Descriptors&) = delete;
  Descriptors& operator=(const Descriptors&) = delete;

  ~Descriptors() {
    for (const auto& owned : owned_) {
      aclnn_.releases_.run([&acl = aclnn_.acl_, owned] { acl(*owned.first, owned.second); });
    }
  }

  void* convert(const TensorView& view) {
    if (view.storage == nullptr) {
      return nullptr;
    }
    return own(aclnn_.destroy_tensor_, aclnn_.create_tensor_, view.sizes.data(), view.sizes.size(),
               code_of(view.type), view.strides.data(), view.offset, format_of(view.sizes.size()),
               &view.storage_size, 1, const_cast<void*>(view.storage));
  }

  void* convert(Number number) {
    // In the order of Number.
    constexpr std::array kTypes = {DataType::kBool, DataType::kInt64, DataType::kFloat64,
                                   DataType::kComplex128};
    return own(aclnn_.destroy_scalar_, aclnn_.create_scalar_,
               std::visit([](auto& value) -> void* { return &value; }, number),
               code_of(kTypes.at(number.index())));
  }

  void* convert(std::span<const std::int64_t> integers) {
    return own(aclnn_.destroy_integers_, aclnn_.create_integers_, integers.data(), integers.size());
  }

  static int convert(DataType type) { return code_of(type); }

  template <typename Plain>
    requires std::is_arithmetic_v<Plain>
  static Plain convert(Plain value) {
    return value;
  }

 private:
  template <typename Signature, typename... Args>
  void* own(const Destroy& destroy, const Function<Signature>& create, Args... args) {
    return owned_.emplace_back(&destroy, aclnn_.acl_.non_null(create, args...)).second;
  }

  const Aclnn& aclnn_;
  std::vector<std::pair<const Destroy*, void*>> owned_;
};

namespace {

struct Planned {
  std::uint64_t workspace_bytes = 0;
  void* executor = nullptr;
};

/// Calls a `GetWorkspaceSize` function whose leading arguments are these.
template <typename... Args>
int plan_with(void* function, const KernelCall& call, Aclnn::Descriptors& descriptors,
              Planned& planned) {
  const auto convert = [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    if (call.arguments.size() != sizeof...(Args) ||
        !(std::holds_alternative<Args>(call.arguments[Index]) && ...)) {
      throw DriverError("the arguments do not fit the signature of " + std::string(call.kernel));
    }
    return std::tuple{descriptors.convert(std::get<Args>(call.arguments[Index]))...,
                      &planned.workspace_bytes, &planned.executor};
  };
  return std::apply(
      [function](auto... values) {
        return reinterpret_cast<int (*)(decltype(values)...)>(function)(values...);
      },
      convert(std::index_sequence_for<Args...>()));
}

auto planner_of(std::string_view kernel) {
  using T = TensorView;
  using Integers = std::span<const std::int64_t>;
  using CubeMath = std::int8_t;
  // Source: the aclnn_<op>.h headers of hicann/ops-math and hicann/ops-nn.
  static const std::unordered_map<std::string_view, decltype(&plan_with<T>)> signatures = {
      {"aclnnInplaceCopy", plan_with<T, T>},
      {"aclnnInplaceFillScalar", plan_with<T, Number>},
      {"aclnnInplaceZero", plan_with<T>},
      {"aclnnCast", plan_with<T, DataType, T>},
      {"aclnnAdd", plan_with<T, T, Number, T>},
      {"aclnnAdds", plan_with<T, Number, Number, T>},
      {"aclnnMul", plan_with<T, T, T>},
      {"aclnnMuls", plan_with<T, Number, T>},
      {"aclnnDiv", plan_with<T, T, T>},
      {"aclnnDivs", plan_with<T, Number, T>},
      {"aclnnMatmul", plan_with<T, T, T, CubeMath>},
      {"aclnnMm", plan_with<T, T, T, CubeMath>},
      {"aclnnBatchMatMul", plan_with<T, T, T, CubeMath>},
      {"aclnnAddmm", plan_with<T, T, T, Number, Number, T, CubeMath>},
      {"aclnnSoftmax", plan_with<T, std::int64_t, T>},
      {"aclnnSilu", plan_with<T, T>},
      {"aclnnGeluV2", plan_with<T, std::int64_t, T>},
      {"aclnnRmsNorm", plan_with<T, T, double, T, T>},
      {"aclnnAddRmsNorm", plan_with<T, T, T, double, T, T, T>},
      {"aclnnLayerNorm", plan_with<T, Integers, T, T, double, T, T, T>},
      {"aclnnEmbedding", plan_with<T, T, T>},
      {"aclnnReduceSum", plan_with<T, Integers, bool, DataType, T>},
      {"aclnnMean", plan_with<T, Integers, bool, DataType, T>},
  };
  const auto found = signatures.find(kernel);
  if (found == signatures.end()) {
    throw DriverError("the signature of " + std::string(kernel) + " is not known");
  }
  return found->second;
}

}  // namespace

void Aclnn::launch(void* stream, const KernelCall& call) const {
  const auto plan = planner_of(call.kernel);
  const std::string name(call.kernel);
  const std::string first_half = name + "GetWorkspaceSize";
  void* const planning = kernels_.address(first_half);
  const Function<int(void*, std::uint64_t, void*, void*)> enqueue(kernels_, name.c_str());

  Descriptors descriptors(*this);
  Planned planned;
  acl_.check(first_half, plan(planning, call, descriptors, planned));
  void* workspace = nullptr;
  try {
    workspace = planned.workspace_bytes > 0 ? call.workspace(planned.workspace_bytes) : nullptr;
  } catch (...) {
    // Otherwise the second half frees the executor.
    releases_.run([this, planned] { acl_(destroy_executor_, planned.executor); });
    throw;
  }
  acl_(enqueue, workspace, planned.workspace_bytes, planned.executor, stream);
}

}  // namespace foothill::driver

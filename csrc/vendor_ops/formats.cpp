// A format changes how a card lays out a storage, and never a tensor's shape or values. The
// emulator has one layout, so here a format is a label on the storage.

#include "vendor_ops/formats.h"

#include <ATen/TensorSubclassLikeUtils.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <unordered_map>

#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "vendor_ops/checks.h"
#include "vendor_ops/definition.h"

namespace foothill::vendor_ops {
namespace {

constexpr std::int64_t kNchw = 0;
constexpr std::int64_t kNhwc = 1;
constexpr std::int64_t kNd = 2;
constexpr std::int64_t kFractalNz = 29;
constexpr std::int64_t kNcdhw = 30;

struct Format {
  std::int64_t id;
  /// The plain format that it stands for. An internal format differs from its base.
  std::int64_t base;
};

// Source: Ascend/pytorch, torch_npu/csrc/framework/FormatHelper.cpp.
constexpr auto kFormats = std::to_array<Format>({
    {.id = kNchw, .base = kNchw},
    {.id = kNhwc, .base = kNhwc},
    {.id = kNd, .base = kNd},
    {.id = 3, .base = kNchw},    // NC1HWC0
    {.id = 4, .base = kNchw},    // FRACTAL_Z
    {.id = 27, .base = kNcdhw},  // NDHWC
    {.id = kFractalNz, .base = kNd},
    {.id = kNcdhw, .base = kNcdhw},
    {.id = 32, .base = kNcdhw},  // NDC1HWC0
    {.id = 33, .base = kNcdhw},  // FRACTAL_Z_3D
    {.id = 50, .base = kNd},     // FRACTAL_NZ_C0_16, and its kin
    {.id = 51, .base = kNd},
    {.id = 52, .base = kNd},
    {.id = 53, .base = kNd},
    {.id = 54, .base = kNd},
});

std::atomic<bool> internal_format_allowed = false;

struct Label {
  /// Keeps the address from being reused, and no device memory from being freed.
  c10::weak_intrusive_ptr<c10::StorageImpl> storage;
  std::int64_t format;
};

std::unordered_map<const c10::StorageImpl*, Label>& labels() {
  static auto& map = runtime::immortal<std::unordered_map<const c10::StorageImpl*, Label>>();
  return map;
}

/// A tensor that is being traced has no storage to label.
void label(const at::Tensor& tensor, std::int64_t format) {
  if (at::isTensorSubclassLike(tensor)) {
    return;
  }
  const runtime::Lock lock;
  static std::size_t sweep_at = 0;
  if (labels().size() >= sweep_at) {
    std::erase_if(labels(), [](const auto& entry) { return entry.second.storage.expired(); });
    sweep_at = 2 * labels().size();
  }
  labels().insert_or_assign(
      tensor.storage().unsafeGetStorageImpl(),
      Label{.storage = tensor.storage().getWeakStorageImpl(), .format = format});
}

std::int64_t format_of(const Arguments& args, std::string_view name) {
  const at::Tensor tensor = args.tensor(name);
  require(args, tensor.device().type() == runtime::kNpu || tensor.is_meta(),
          "Expected NPU tensor, but ", name, " is on ", tensor.device());
  if (!at::isTensorSubclassLike(tensor)) {
    const runtime::Lock lock;
    if (const auto found = labels().find(tensor.storage().unsafeGetStorageImpl());
        found != labels().end()) {
      return found->second.format;
    }
  }
  const std::int64_t rank = tensor.is_view() ? tensor._base().dim() : tensor.dim();
  return rank == 4 ? kNchw : rank == 5 ? kNcdhw : kNd;
}

std::int64_t base_of(const Arguments& args, std::int64_t format) {
  const auto* const found = std::ranges::find(kFormats, format, &Format::id);
  require(args, found != kFormats.end(), "unknown format type:", format);
  return found->base;
}

/// The format that `self` gets when `wanted` is asked for.
std::int64_t granted(const Arguments& args, std::int64_t wanted) {
  const std::int64_t base = base_of(args, wanted);
  if (base != wanted && !allows_internal_format()) {
    TORCH_WARN_ONCE(
        "Cannot create tensor with internal format while allow_internal_format=False, tensor will "
        "be created with base format.");
    return base;
  }
  return wanted == kFractalNz && args.tensor("self").dim() < 2 ? kNd : wanted;
}

Stack cast_format(const Arguments& args, std::int64_t wanted) {
  at::Tensor tensor = args.tensor("self");
  const std::int64_t current = format_of(args, "self");
  if (current != wanted) {
    // Between plain formats the vendor relabels the tensor itself.
    if (base_of(args, wanted) != wanted || base_of(args, current) != current) {
      tensor = tensor.clone();
    }
    label(tensor, granted(args, wanted));
  }
  return {tensor};
}

Stack cast_format_in_place(const Arguments& args) {
  if (const std::int64_t wanted = args.integer("acl_format"); format_of(args, "self") != wanted) {
    label(args.tensor("self"), granted(args, wanted));
  }
  return {args["self"]};
}

/// The vendor's manual says that this takes the format of `src`. Its code takes the values.
Stack refuse_source_tensor(const Arguments& args) {
  lack(args, /*asked=*/true, "a tensor as the format (pass get_npu_format(src))");
  return {};
}

}  // namespace

bool allows_internal_format() noexcept {
  return internal_format_allowed;
}

void allow_internal_format(bool allowed) noexcept {
  internal_format_allowed = allowed;
}

void define_formats() {
  const std::string dtypes = ", *, int? customize_dtype=None, int? input_dtype=None)";
  define_composite("get_npu_format(Tensor self) -> int",
                   [](const Arguments& args) { return Stack{format_of(args, "self")}; });
  define_composite(
      "npu_format_cast(Tensor self, int acl_format" + dtypes + " -> Tensor",
      [](const Arguments& args) { return cast_format(args, args.integer("acl_format")); });
  define_composite("npu_format_cast.Tensor(Tensor self, Tensor dst" + dtypes + " -> Tensor",
                   [](const Arguments& args) { return cast_format(args, format_of(args, "dst")); });
  define_composite("npu_format_cast_(Tensor(a!) self, Tensor src" + dtypes + " -> Tensor(a!)",
                   refuse_source_tensor);
  define_composite(
      "npu_format_cast_.acl_format(Tensor(a!) self, int acl_format" + dtypes + " -> Tensor(a!)",
      cast_format_in_place);
}

}  // namespace foothill::vendor_ops

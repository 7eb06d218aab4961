// The ops that read and change a tensor's format. See Note [Internal formats].

#include "rules/formats.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <array>

#include "rules/settings.h"
#include "runtime/base/context.h"
#include "runtime/findings/journal.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

using rules::formats::kFractalNz;
using rules::formats::kNcdhw;
using rules::formats::kNchw;
using rules::formats::kNd;
using rules::formats::kNhwc;
using rules::formats::label;

/// torch_npu numbers the dtypes that only CANN has from here.
constexpr std::int64_t kFirstCannDtype = 256;

struct Format {
  std::int64_t id;
  /// The plain format that it stands for. An internal format differs from its base.
  std::int64_t base;
  /// False if `torch_npu.Format` names it, and the vendor's table of formats does not have it.
  bool is_castable = true;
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
    {.id = 12, .base = kNchw, .is_castable = false},  // NC1HWC0_C04
    {.id = 16, .base = 16, .is_castable = false},     // HWCN
    {.id = 35, .base = 35, .is_castable = false},     // NC
    {.id = 47, .base = 47, .is_castable = false},     // NCL
});

std::int64_t format_of(const Arguments& args, std::string_view name) {
  const at::Tensor tensor = args.tensor(name);
  require(args, tensor.device().type() == runtime::kNpu || tensor.is_meta(),
          "Expected NPU tensor, but ", name, " is on ", tensor.device());
  if (const auto found = rules::formats::label_of(*tensor.unsafeGetTensorImpl());
      found && found != rules::formats::kReportedAsInternal) {
    return *found;
  }
  const std::int64_t rank = tensor.is_view() ? tensor._base().dim() : tensor.dim();
  return rank == 4 ? kNchw : rank == 5 ? kNcdhw : kNd;
}

const Format& find_format(const Arguments& args, std::int64_t format) {
  const auto* const found = std::ranges::find(kFormats, format, &Format::id);
  require(args, found != kFormats.end(), "unknown format type:", format);
  return *found;
}

std::int64_t base_of(const Arguments& args, std::int64_t format) {
  return find_format(args, format).base;
}

/// Whether a card would rearrange the bytes. Between plain formats it only changes the label.
bool changes_layout(const Arguments& args, std::int64_t from, std::int64_t to) {
  return base_of(args, from) != from || base_of(args, to) != to;
}

/// `customize_dtype` sets the width of the tiles of an internal format, and `input_dtype` is its
/// default. The emulator has no tiles, so they only decide whether a card takes the call.
/// Source: Ascend/pytorch, torch_npu/csrc/aten/common/FormatCastKernelNpu.cpp.
void validate_cast(const Arguments& args, std::int64_t from, std::int64_t to) {
  // The vendor's manual allows these, and its code does not. Sources that disagree refuse nothing.
  if (!find_format(args, to).is_castable && runtime::limits::enforced()) {
    runtime::journal::note(runtime::journal::Kind::kDifference, args.op(),
                           c10::str("The vendor's table of formats lacks format ", to,
                                    ", so a card may refuse this cast. Format.ND is safe."));
  }
  const at::Tensor self = args.tensor("self");
  const bool stays_nd = from == kNd && to == kFractalNz && self.dim() < 2;
  if (!changes_layout(args, from, to) || stays_nd) {
    return;
  }
  bool has_dtype = false;
  for (const std::string_view name : {"customize_dtype", "input_dtype"}) {
    const std::int64_t dtype = args.integer(name);
    const bool is_pytorchs = 0 <= dtype && dtype < static_cast<int>(at::ScalarType::Undefined);
    require(args, is_pytorchs || dtype >= kFirstCannDtype, name, " should be a dtype, but got ",
            dtype);
    has_dtype |= !args[name].isNone();
  }
  if (has_dtype && !self.is_view() &&
      self.is_contiguous()) {  // A view takes a path that ignores them.
    limit(args, runs_on({&chip::k910B, &chip::k910_93, &chip::k950}),
          "customize_dtype is not supported by the current soc version.");
  }
}

/// Whether an aclnn kernel makes the cast. That one does not ask if internal formats are allowed.
bool is_cast_by_aclnn(const at::Tensor& self, std::int64_t wanted) {
  if (runs_on(only_950())) {
    return true;
  }
  const bool is_reshaped = self.is_view() && self.sizes() != self._base().sizes();
  return runs_on(a2_and_a3()) && !is_reshaped &&
         (wanted == kFractalNz ? self.dim() < 4
                               : wanted == rules::formats::kNc1hwc0 && self.dim() == 4);
}

/// The format that `self` gets when `wanted` is asked for.
std::int64_t resulting_format(const Arguments& args, std::int64_t wanted) {
  const std::int64_t base = base_of(args, wanted);
  if (base != wanted && !is_cast_by_aclnn(args.tensor("self"), wanted) &&
      !rules::settings::allows_internal_formats(*runtime::current_chip().family)) {
    TORCH_WARN_ONCE(
        "Cannot create tensor with internal format while allow_internal_format=False, tensor will "
        "be created with base format.");
    return base;
  }
  // A tensor that leaves an image's tiles for ND is a new one, and those are NCHW.
  if (wanted == kNd && format_of(args, "self") == rules::formats::kNc1hwc0) {
    return kNchw;
  }
  return wanted == kFractalNz && args.tensor("self").dim() < 2 ? kNd : wanted;
}

Stack cast_format(const Arguments& args, std::int64_t wanted) {
  at::Tensor tensor = args.tensor("self");
  const std::int64_t current = format_of(args, "self");
  if (current != wanted) {
    validate_cast(args, current, wanted);
    if (changes_layout(args, current, wanted)) {
      tensor = tensor.clone();
    }
    label(tensor, resulting_format(args, wanted));
  }
  return {tensor};
}

Stack cast_format_in_place(const Arguments& args) {
  const std::int64_t wanted = args.integer("acl_format");
  if (const std::int64_t current = format_of(args, "self"); current != wanted) {
    validate_cast(args, current, wanted);
    label(args.tensor("self"), resulting_format(args, wanted));
  }
  return {args["self"]};
}

/// The vendor's manual says that this takes the format of `src`. Its code takes the values.
Stack refuse_source_tensor(const Arguments& args) {
  not_implemented_if(args, /*asked=*/true, "a tensor as the format (pass get_npu_format(src))");
  return {};
}

Stack empty_with_format(const Arguments& args) {
  const at::Tensor tensor = at::empty(
      args.integers("size"),
      at::TensorOptions()
          .dtype(args["dtype"].toOptional<at::ScalarType>())
          .device(args["device"].toOptional<c10::Device>().value_or(c10::Device(runtime::kNpu))));
  return call_op("npu_format_cast_.acl_format", args, {{"self", tensor}});
}

void define_format_ops() {
  define({
      .schema = "empty_with_format(int[] size, *, ScalarType? dtype=None, Layout? layout=None, "
                "Device? device=None, bool? pin_memory=None, int acl_format=2, "
                "int? base_addr_aligned_kb=None) -> Tensor",
      .doc = "`torch.empty` in a format.",
      .composite = empty_with_format,
  });
  define({
      .schema = "get_storage_size(Tensor self) -> int",
      .doc = "The elements in a tensor's storage. Here an internal format adds no padding.",
      .composite =
          [](const Arguments& args) {
            const at::Tensor self = args.tensor("self");
            return Stack{self.storage().sym_nbytes() / self.element_size()};
          },
  });
  const std::string dtypes = ", *, int? customize_dtype=None, int? input_dtype=None)";
  define({
      .schema = "get_npu_format(Tensor self) -> int",
      .doc = "The format that a tensor's storage is labelled with.",
      .composite = [](const Arguments& args) { return Stack{format_of(args, "self")}; },
  });
  define({
      .schema = "npu_format_cast(Tensor self, int acl_format" + dtypes + " -> Tensor",
      .doc = "The same shape and values in a format, or in the format of another tensor.",
      .composite =
          [](const Arguments& args) { return cast_format(args, args.integer("acl_format")); },
  });
  define({
      .schema = "npu_format_cast.Tensor(Tensor self, Tensor dst" + dtypes + " -> Tensor",
      .composite = [](const Arguments& args) { return cast_format(args, format_of(args, "dst")); },
  });
  define({
      .schema = "npu_format_cast_(Tensor(a!) self, Tensor src" + dtypes + " -> Tensor(a!)",
      .composite = refuse_source_tensor,
  });
  define({
      .schema =
          "npu_format_cast_.acl_format(Tensor(a!) self, int acl_format" + dtypes + " -> Tensor(a!)",
      .doc = "Changes the format of `self`. Its shape and values stay.",
      .composite = cast_format_in_place,
  });
}

const Registration kFormatOps(define_format_ops);

}  // namespace

}  // namespace foothill::vendor_ops

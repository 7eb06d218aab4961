#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>

#include "rules/adjustments.h"
#include "rules/checks.h"
#include "rules/dtypes.h"
#include "rules/host_kernels.h"
#include "rules/indexing.h"
#include "rules/meta_corrections.h"

namespace foothill::rules {

/// Which of a tensor's elements an op touches.
enum class Extent : std::uint8_t {
  kAll,
  /// None: the op only wants its shape.
  kNone,
  /// At least one, but which is not worked out.
  kSome,
  /// Those that the op's indices select.
  kIndexed,
};

/// When the host has to wait for an op on a card, to learn a value or a shape.
enum class HostWait : std::uint8_t {
  kNever,
  kAlways,
  /// If one of its indices is a mask.
  kForMasks,
  /// Unless its last argument, `output_size`, is given.
  kWithoutOutputSize,
};

/// What to do with an op that PyTorch has a composite kernel for, or that looks like a fallback.
enum class Route : std::uint8_t {
  /// If the card has a kernel for the op, its limits are checked, and what it calls is exempt.
  kUsual,
  /// The CPU runs it as one op. Its composite kernel would take another path on another device, or
  /// refuse that device, or read its memory.
  kWholeOnCpu,
  /// A card makes it of other ops too, so those are checked. A memory format that it picks for
  /// them is not the user's choice.
  kDecomposed,
  /// It touches no data, and is never checked.
  kMetadataOnly,
  /// The vendor has no kernel for it, yet it is no CPU fallback: a card never reaches it.
  kNotReached,
};

/// The matrix products that the deterministic level governs.
enum class Matmul : std::uint8_t {
  kNo,
  /// `self @ second`.
  kPlain,
  /// `beta * self + alpha * (first @ second)`.
  kAdded,
};

/// Which format an op's first result gets. See Note [Internal formats].
enum class ResultFormat : std::uint8_t {
  kPlain,
  /// That of its first argument, if that is internal.
  kLikeInput,
  /// With internal formats allowed, NC1HWC0 in float16.
  kConvolution,
};

/// Dtypes that the card's kernel takes for an argument and the CPU's does not.
struct Conversion {
  Dtypes from = 0;
  /// What the CPU's kernel gets instead.
  c10::ScalarType to = c10::ScalarType::Undefined;
};

/// Which calls in half precision are computed in float32, and rounded once.
struct Widening {
  /// The calls whose floating tensors all have one of these dtypes.
  Dtypes dtypes = 0;
  /// Also those that have float32 tensors beside one of these.
  Dtypes beside_float32 = 0;
  bool mixing_is_not_portable = false;
  /// If not null, only the calls that it accepts.
  Condition condition = nullptr;
};

/// What a record says about one argument.
struct ArgumentRecord {
  std::string_view name;
  Extent extent = Extent::kAll;
  Selector selector = nullptr;
  /// Whether `extent` holds only in the overloads that write the argument.
  bool only_in_place = false;
  /// Replaces what the schema says.
  std::optional<bool> written;
  /// If not empty, it is written only if this other argument is true, or a tensor.
  std::string_view written_if;
  bool may_be_on_host = false;
  Conversion converts;
  /// False if PyTorch passes it in another form than a card does, so the kernel's rules do not
  /// apply.
  bool is_judged = true;
};

/// Everything about an op that its schema and `KernelLimits` do not say. `Op` builds one.
struct OpRecord {
  /// Overloads of aten, with spaces between them: "mm mm.out", "add.Tensor add_.Tensor".
  std::string_view overloads;
  /// The repository and the folder or file that the card's behaviour was read from, if that is not
  /// the source of its kernel's limits.
  std::string_view source;
  std::array<ArgumentRecord, 5> arguments;
  Check check = nullptr;
  /// Whether torch_npu makes that check, before it calls the kernel.
  bool checks_first = false;
  /// Like `check`, for what users have reported and no source confirms.
  Check defect = nullptr;
  /// If not null, only the calls that it accepts reach the kernel.
  Condition reaches_kernel = nullptr;
  /// What the vendor says to a request for channels_last, if it refuses that.
  std::string_view channels_last_error;
  Adjustment adjustment = nullptr;
  /// For the overloads that return new tensors.
  HostKernel host_kernel = nullptr;
  /// By default they are, if the card has a kernel for this very overload. See Note [Strides].
  std::optional<bool> has_contiguous_results;
  ResultFormat result_format = ResultFormat::kPlain;
  /// See `formats::product_kernel`.
  bool picks_kernel_by_format = false;
  /// Whether its meta kernel lays the results out as CUDA's libraries do, and not as the CPU's.
  bool has_other_strides_on_meta = false;
  MetaCorrection meta_correction = nullptr;
  Widening widening;
  /// For a call that was widened or converted: for each result, the argument whose dtype it gets,
  /// or "*" for the type that the arguments promote to, or "-" to leave it. If empty, float32
  /// results go back to half precision.
  std::string_view results_like;
  /// By default, PyTorch's tags decide.
  std::optional<HostWait> host_wait;
  Route route = Route::kUsual;
  Matmul matmul = Matmul::kNo;
};

/// Builds a record at compile time: `Op("take").indexes("self", flat_index)`. Arguments go by their
/// names in the schema.
class Op {
  // Before its uses, or Clang cannot evaluate them at compile time.
  template <typename Field>
  constexpr Op& set(Field& field, const Field& value) {
    field = value;
    return *this;
  }

 public:
  constexpr explicit Op(std::string_view overloads = {}) { record_.overloads = overloads; }
  constexpr operator OpRecord() const { return record_; }

  // What the card refuses.

  constexpr Op& source(std::string_view where) { return set(record_.source, where); }
  constexpr Op& unjudged(std::string_view name) { return set(argument(name).is_judged, false); }
  constexpr Op& reaches_kernel_if(Condition condition) {
    return set(record_.reaches_kernel, condition);
  }
  constexpr Op& defect(Check function) { return set(record_.defect, function); }
  constexpr Op& check(Check function) { return set(record_.check, function); }
  constexpr Op& check_first(Check function) {
    return set(record_.checks_first, true).check(function);
  }
  constexpr Op& picks_kernel_by_format() { return set(record_.picks_kernel_by_format, true); }
  constexpr Op& refuses_channels_last(std::string_view error) {
    return set(record_.channels_last_error, error);
  }

  // How the card's result differs from the CPU's.

  constexpr Op& adjusted(Adjustment function) { return set(record_.adjustment, function); }
  constexpr Op& computed_by(HostKernel function) { return set(record_.host_kernel, function); }
  constexpr Op& contiguous_results(bool are = true) {
    return set(record_.has_contiguous_results, std::optional(are));
  }

  constexpr Op& result_format(ResultFormat which) { return set(record_.result_format, which); }
  constexpr Op& keeps_format() { return result_format(ResultFormat::kLikeInput); }

  /// The CPU's kernel rounds on the way in half precision, or lacks it.
  constexpr Op& in_float32(Dtypes halves = kHalves) { return set(record_.widening.dtypes, halves); }
  constexpr Op& in_float32_if(Condition condition) {
    return set(record_.widening.condition, condition).in_float32();
  }
  /// As `in_float32`, for an op that may get its parameters or statistics in float32.
  constexpr Op& in_float32_with_statistics() {
    return set(record_.widening.beside_float32, kHalves).in_float32();
  }
  /// As `in_float32`, and the card also takes float16 operands together with float32 ones.
  constexpr Op& mixes_floats() {
    record_.widening.mixing_is_not_portable = true;
    return set(record_.widening.beside_float32, kF16).in_float32();
  }
  /// The card takes these dtypes too. The CPU's kernel gets the tensor as `stand_in`.
  constexpr Op& also_takes(std::string_view name, Dtypes list, c10::ScalarType stand_in) {
    return set(argument(name).converts, {.from = list, .to = stand_in});
  }
  constexpr Op& results_like(std::string_view names) { return set(record_.results_like, names); }

  // What it reads and writes. Without these, it reads all of each tensor, and writes all of those
  // that the schema marks.

  constexpr Op& touches(std::string_view name, Extent extent) {
    return set(argument(name).extent, extent);
  }
  constexpr Op& indexes(std::string_view name, Selector selector) {
    return set(argument(name).selector, selector).touches(name, Extent::kIndexed);
  }
  /// For an op whose other overloads copy the whole argument first.
  constexpr Op& indexes_in_place(std::string_view name, Selector selector) {
    return set(argument(name).only_in_place, true).indexes(name, selector);
  }
  constexpr Op& writes(std::string_view name) {
    return set(argument(name).written, std::optional(true));
  }
  constexpr Op& writes_if(std::string_view name, std::string_view condition) {
    return set(argument(name).written_if, condition).writes(name);
  }
  constexpr Op& only_reads(std::string_view name) {
    return set(argument(name).written, std::optional(false));
  }
  /// PyTorch's device kernels fetch this tensor from the host themselves.
  constexpr Op& takes_from_host(std::string_view name) {
    return set(argument(name).may_be_on_host, true);
  }

  // How it runs.

  constexpr Op& other_strides_on_meta() { return set(record_.has_other_strides_on_meta, true); }
  constexpr Op& corrects_meta(MetaCorrection function) {
    return set(record_.meta_correction, function);
  }
  constexpr Op& host_waits(HostWait when) { return set(record_.host_wait, std::optional(when)); }
  constexpr Op& route(Route which) { return set(record_.route, which); }
  constexpr Op& matmul(Matmul form) { return set(record_.matmul, form); }

 private:
  constexpr ArgumentRecord& argument(std::string_view name) {
    for (ArgumentRecord& entry : record_.arguments) {
      if (entry.name.empty() || entry.name == name) {
        entry.name = name;
        return entry;
      }
    }
    throw std::length_error("make room for another argument in OpRecord");
  }

  OpRecord record_;
};

}  // namespace foothill::rules

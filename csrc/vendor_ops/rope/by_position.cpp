// Ops that look their angles up in a table, whose row for a position holds cosines and then sines.
// Sources: Ascend/op-plugin, docs/zh/custom_APIs/torch_npu/torch_npu-npu_mrope.md, and
// op_plugin/ops/atb/RopeAtb.cpp.

#include <algorithm>
#include <numeric>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"
#include "vendor_ops/framework/manual.h"
#include "vendor_ops/rope/rotation.h"

namespace foothill::vendor_ops {
namespace {

/// How many angles each row of `positions` gives. Empty for the usual single row.
std::vector<std::int64_t> rope_sections(const Arguments& args) {
  std::vector<std::int64_t> sections;
  if (args.find("mrope_section") != nullptr) {
    sections = args.integers("mrope_section");
  }
  if (std::ranges::all_of(sections, [](std::int64_t size) { return size == 0; })) {
    sections.clear();
  }
  return sections;
}

void validate_rope_table(const Arguments& args) {
  const at::Tensor query = args.tensor("query");
  const std::int64_t head = args.integer("head_size");
  check_floats(args, "query");
  require_rank(args, "cos_sin_cache", 2);
  const std::int64_t width = args.tensor("cos_sin_cache").size(1);
  require(args, width > 0 && width % 2 == 0 && width <= head, "cos_sin_cache has ", width,
          " columns, which should be even and at most head_size, ", head);
  for (const std::string_view name : {"query", "key"}) {
    const at::Tensor x = args.tensor(name);
    require(args, x.dim() >= 2 && x.size(0) == query.size(0) && x.size(-1) % head == 0, name,
            " should be [tokens, heads * ", head, "], but its shape is ", x.sizes());
  }
  const std::vector<std::int64_t> sections = rope_sections(args);
  if (sections.empty()) {
    require_numel(args, "positions", {query.size(0)});
  } else {
    require_shape(args, "positions", {std::ssize(sections), query.size(0)});
    require(args,
            std::ranges::min(sections) >= 0 &&
                std::reduce(sections.begin(), sections.end()) == width / 2,
            "mrope_section should add up to ", width / 2, ", but got ", c10::IntArrayRef(sections));
  }
  require_dtype(args, "positions", {at::kLong, at::kInt});
  limit_dtype(args, "key", {query.scalar_type()});
  limit_dtype(args, "cos_sin_cache", {query.scalar_type(), at::kFloat});
}

/// `[tokens, 2, angles]`: the cosines and the sines.
at::Tensor looked_up_angles(const Arguments& args) {
  const at::Tensor table = args.tensor("cos_sin_cache");
  const at::Tensor positions = args.tensor("positions").flatten();
  for (const std::int64_t position : to_integers(positions)) {
    require(args, 0 <= position && position < table.size(0), "position ", position,
            " is outside the ", table.size(0), " rows of cos_sin_cache");
  }
  const std::vector<std::int64_t> sections = rope_sections(args);
  const at::Tensor rows = table.index_select(0, positions)
                              .view({std::max<std::int64_t>(1, std::ssize(sections)),
                                     args.tensor("query").size(0), 2, table.size(1) / 2});
  std::int64_t first = 0;
  for (std::int64_t axis = 1; axis < std::ssize(sections); ++axis) {
    first += sections[axis - 1];
    const auto section = [&](const at::Tensor& angles) {
      return args.text("cache_mode", "default") == "interleave"
                 ? angles.slice(-1, axis, 3 * sections[axis], 3)
                 : angles.narrow(-1, first, sections[axis]);
    };
    section(rows[0]).copy_(section(rows[axis]));
  }
  return rows[0];
}

/// The turned query and key.
Tensors rope_by_position(const Arguments& args, bool pairs_halves) {
  const at::Tensor angles = looked_up_angles(args);
  const at::Tensor full = pairs_halves ? angles.repeat({1, 1, 2}) : angles.repeat_interleave(2, -1);
  const std::int64_t head = args.integer("head_size");
  Tensors results;
  for (const std::string_view name : {"query", "key"}) {
    const at::Tensor x = args.tensor(name).flatten(1);
    results.push_back(rope(x.unflatten(1, {x.size(1) / head, head}), full.narrow(1, 0, 1),
                           full.narrow(1, 1, 1),
                           pairs_halves ? RopePairs::kHalves : RopePairs::kNeighbours));
  }
  return results;
}

/// Source: hicann/ops-transformer, aclnn_rope_with_sin_cos_cache.cpp, in its versions of 2026.
void limit_mrope_sections(const Arguments& args, const std::vector<std::int64_t>& sections) {
  static const std::vector<std::vector<std::int64_t>> supported = {
      {16, 24, 24}, {8, 12, 12}, {24, 20, 20}, {11, 11, 10}, {16, 16, 16, 16}};
  limit(args, sections.empty() || std::ranges::find(supported, sections) != supported.end(),
        "The input mropeSection must be in the supported list. That has [16, 24, 24], [8, 12, 12], "
        "[24, 20, 20], [11, 11, 10] and [16, 16, 16, 16], but got ",
        c10::IntArrayRef(sections));
}

void validate_mrope(Arguments& args) {
  require_one_of(args, "rotary_mode", {"half", "interleave"});
  const std::string_view mode = args.text("cache_mode", "default");
  require(args, mode == "default" || mode == "interleave",
          "cache_mode only support default or interleave, but got '", mode, "'");
  require_rank(args, "query", 2);
  require_rank(args, "key", 2);
  validate_rope_table(args);
  limit_dtype(args, "cos_sin_cache", {args.tensor("query").scalar_type()});
  const std::vector<std::int64_t> sections = rope_sections(args);
  require(args, mode == "default" || sections.empty() || sections.size() == 3,
          "cache_mode='interleave' needs three sections, or none");
  limit_mrope_sections(args, sections);
  const std::int64_t multiple = args.tensor("query").element_size() == 2 ? 32 : 16;
  manual_says(args,
              args.integer("head_size") % multiple == 0 &&
                  args.tensor("cos_sin_cache").size(1) % multiple == 0,
              "head_size and the width of cos_sin_cache are multiples of 32, or of 16 in float32");
}

Tensors rope_in_place(const Arguments& args) {
  const Tensors results = rope_by_position(args, args.flag("is_neox_style"));
  args.tensor("query").copy_(results[0].view_as(args.tensor("query")));
  args.tensor("key").copy_(results[1].view_as(args.tensor("key")));
  return {};
}

void define_rope_by_position() {
  define({
      .schema = "npu_mrope(Tensor positions, Tensor query, Tensor key, Tensor cos_sin_cache, "
                "int head_size, *, int[]? mrope_section=None, str? rotary_mode='half', "
                "str? cache_mode='default') -> (Tensor, Tensor)",
      .doc = "`query` and `key`, turned by the angles of their positions. With `mrope_section`, "
             "each row of `positions` gives some of the angles.",
      .chips = a2_and_later(),
      .infer = [](const Arguments& args) -> Shapes {
        return {Shape(args.tensor("query")), Shape(args.tensor("key"))};
      },
      .validate = validate_mrope,
      .compute =
          [](const Arguments& args) {
            return rope_by_position(args, args.text("rotary_mode", "half") == "half");
          },
  });
  define({
      .schema = "_npu_rotary_embedding(Tensor positions, Tensor(a!) query, Tensor(b!) key, "
                "int head_size, Tensor cos_sin_cache, bool is_neox_style) -> ()",
      .doc = "Turns `query` and `key` by the angles of their positions.",
      .chips = a2_and_later_or_310p(),
      .validate = [](Arguments& args) { validate_rope_table(args); },
      .compute = rope_in_place,
  });
}

const Registration kRopeByPosition(define_rope_by_position);

}  // namespace
}  // namespace foothill::vendor_ops

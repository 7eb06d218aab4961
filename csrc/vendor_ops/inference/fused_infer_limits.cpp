// What the host code of FusedInferAttentionScore refuses in CANN 9.1.
// Sources: hicann/ops-transformer, attention/fused_infer_attention_score/op_host. The route to a
// kernel is in fused_infer_attention_score_tiling.cpp and arch22/*_tiling_v3.cpp, the widths of
// heads in arch22/*_tiling_check_feature.cpp, and the rest in checkers/paged_attention_checker.cpp.

#include <ATen/ceil_div.h>

#include <algorithm>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/manual.h"
#include "vendor_ops/inference/fused_infer_call.h"

namespace foothill::vendor_ops {
namespace {

constexpr std::int64_t kLatentWidth = 512;

/// Whether the call may go to the "split fuse" kernel, which takes heads of any width up to 256.
bool may_split_and_fuse(const Arguments& args, const InferAttention& call) {
  const std::int64_t mode = args.integer("sparse_mode");
  return args.text("input_layout") == "TND" && call.query.size(3) <= 256 && mode != 1 &&
         mode != 2 &&
         (!call.block_table.defined() ||
          (args.tensor("key").dim() != 4 && args.integer("block_size") <= 512));
}

void limit_heads_with_rope(const Arguments& args, const InferAttention& call, std::int64_t width) {
  const std::int64_t rope_width = call.query_rope.size(3);
  limit(args, (width == 128 || width == kLatentWidth) && rope_width == 64,
        "only value matrix headDim = 128/512 and rope headDim = 64 are supported, but got value "
        "matrix headDim:",
        width, ", rope headDim:", rope_width, ".");
  if (width != kLatentWidth) {
    return;
  }
  const std::int64_t heads = call.query.size(2);
  limit(args, call.key_heads == 1,
        "when query|key|value headDim = 512, kvN should be equals to 1. With query_rope, pass "
        "num_key_value_heads=1.");
  limit(args, is_power_of_two_up_to(heads, 128),
        "when query|key|value headDim = 512, layout only supports 1, 2, 4, 8, 16, 32, 64, 128, but "
        "got ",
        heads, ". These are the heads of query: pad them to a power of two.");
  const std::int64_t mode = args.integer("sparse_mode");
  limit(args, mode != 1 && mode != 2,
        "when query_rope and key_rope exsists and the head dim of value is 512, sparse_mode only "
        "support 0/3/4/9, but got ",
        mode, ".");
}

void limit_heads_of_one_width(const Arguments& args, const InferAttention& call,
                              std::int64_t width) {
  const std::string& layout = args.text("input_layout");
  if (width == 64 || width == 128 || may_split_and_fuse(args, call)) {
    return;
  }
  limit(args, layout != "TND" || width == 192,
        "when input_layout is TND, only query|key|value headDim = 64/128/192 are supported, but "
        "got ",
        width,
        ". Other widths up to 256 need sparse_mode 0, 3 or 4, and a cache must then be [blocks, "
        "block_size, heads * width], with at most 512 tokens a block.");
  limit(args, !layout.starts_with("NTD") && !layout.ends_with("_BNSD"),
        "when input_layout is NTD, BSH_BNSD, BSND_BNSD, NTD_TND, only query|key|value headDim = "
        "64/128 are supported, but got ",
        width);
  limit(args, width % 16 == 0 || call.query.size(1) == 1 || !layout.starts_with('B'),
        "when Qs>1 and input_layout is ", layout,
        ", headDim of query|key|value should be align to 16. It is ", width,
        ": pad the heads with zeros.");
}

void limit_head_widths(const Arguments& args, const InferAttention& call) {
  const std::int64_t width = call.query.size(3);
  const std::int64_t value_width = head_width(call, call.value);
  if (call.query_rope.defined()) {
    limit_heads_with_rope(args, call, value_width);
  } else if (width == value_width) {
    limit_heads_of_one_width(args, call, width);
  } else {
    limit(args, width == 192 && value_width == 128,
          "when the headDim shared by query and key is not equal to that of value, only query|key "
          "headDim = 192, value headDim = 128 are supported, but got query|key headDim: ",
          width, ", value headDim: ", value_width);
  }
}

/// The last axis whose stride is not that of a contiguous tensor, or -1.
std::int64_t last_strided_axis(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.is_contiguous()) {
    return -1;
  }
  std::int64_t axis = tensor.dim() - 1;
  for (std::int64_t stride = 1;
       axis >= 0 && (tensor.size(axis) == 1 || tensor.stride(axis) == stride); --axis) {
    stride *= tensor.size(axis);
  }
  return axis;
}

/// The op copies a strided query, but not strided keys and values.
void limit_strided_keys(const Arguments& args, const InferAttention& call) {
  const bool is_paged = call.block_table.defined();
  for (const std::string_view name : {"key", "value", "key_rope"}) {
    const at::Tensor tensor = args.tensor(name);
    const std::int64_t axis = last_strided_axis(tensor);
    if (axis < 0) {
      continue;
    }
    if (!runs_on(only_950())) {
      // Some kernels of these chips have the same check, and some copy. vllm-ascend and sglang both
      // had to make the keys of latent attention contiguous.
      manual_says(args, is_paged || !call.key_rope.defined(),
                  "key, value and key_rope must be contiguous");
    } else if (is_paged) {
      const bool has_head_axis = tensor.dim() > 3;
      limit(args, axis <= (has_head_axis ? 1 : 0), "In PA scenarios, ", name,
            " only supports non-contiguous tensors in ",
            has_head_axis ? "dimensions 0 or 1" : "dimension 0",
            ", but the first non-contiguous dimension is index ", axis);
    } else {
      limit(args, false, "In non-PA scenarios, ", name,
            " tensors must be contiguous. Its strides are ", tensor.strides(),
            ": call .contiguous() on it.");
    }
  }
}

/// The kernels read a mask in whole blocks.
void limit_paged_mask(const Arguments& args, const InferAttention& call) {
  if (!call.block_table.defined() || !call.excluded.defined() || call.requests.empty()) {
    return;
  }
  const std::int64_t size = args.integer("block_size");
  const std::int64_t keys = std::ranges::max(call.requests, {}, &Request::keys).keys;
  const std::int64_t blocks = at::ceil_div(keys, size);
  limit(args, call.excluded.size(3) >= blocks * size,
        "When page attention enable and attenMask enable, the last dimension of input atten_mask "
        "must be >= maxBlockNumPerBatch(",
        blocks, ") * blockSize(", size, "), but it is ", call.excluded.size(3));
}

}  // namespace

void limit_fused_infer(const Arguments& args, const InferAttention& call) {
  // npu_prompt_flash_attention is another kernel, whose wrapper pads the heads.
  if (!runtime::limits::enforced() || args.find("block_table") == nullptr ||
      call.query.numel() == 0 || args.tensor("key").numel() == 0) {
    return;
  }
  if (call.sinks.defined()) {
    limit_dtype(args, "learnable_sink", {at::kBFloat16, call.query.scalar_type()});
  }
  limit_strided_keys(args, call);
  limit_paged_mask(args, call);
  // Quantized keys and the layout NSD go to older kernels, and the 950 has its own.
  if (!call.key.scale.defined() && args.text("input_layout") != "NSD" && !runs_on(only_950())) {
    limit_head_widths(args, call);
  }
}

}  // namespace foothill::vendor_ops

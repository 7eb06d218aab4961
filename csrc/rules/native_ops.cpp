#include "rules/native_ops.h"

#include <algorithm>
#include <iterator>

#include "runtime/base/immortal.h"
#include "torch_adapter/native_ops.h"

namespace foothill::rules {
namespace {

// Those of every version of PyTorch. Sources: `official` and `autograd` in Ascend/op-plugin,
// op_plugin/config/op_plugin_functions.yaml, and `supported` in Ascend/pytorch,
// torch_npu/csrc/aten/npu_native_functions.yaml.
constexpr const char* kNativeOverloads = R"(
__ilshift__.Scalar __ilshift__.Tensor __ior__.Scalar __ior__.Tensor __irshift__.Scalar
__irshift__.Tensor __lshift__.Scalar __lshift__.Tensor __rshift__.Scalar __rshift__.Tensor
_adaptive_avg_pool2d _adaptive_avg_pool2d_backward _adaptive_avg_pool3d
_adaptive_avg_pool3d_backward _add_relu.Tensor _add_relu.out _add_relu_.Tensor _addmm_activation.out
_aminmax _aminmax.dim _amp_foreach_non_finite_check_and_unscale_ _amp_update_scale_ _cdist_backward
_cdist_forward _chunk_cat _chunk_cat.out _conv_depthwise2d _conv_depthwise2d.out _convolution
_copy_from_and_resize _ctc_loss _ctc_loss_backward _cummax_helper _cummin_helper _embedding_bag
_embedding_bag_forward_only _embedding_bag_per_sample_weights_backward _fft_c2c _fft_c2c.out
_fft_c2r _fft_c2r.out _fft_r2c _fft_r2c.out _foreach_abs _foreach_abs_ _foreach_acos _foreach_acos_
_foreach_add.List _foreach_add.Scalar _foreach_add.ScalarList _foreach_add_.List
_foreach_add_.Scalar _foreach_add_.ScalarList _foreach_addcdiv.Scalar _foreach_addcdiv.ScalarList
_foreach_addcdiv.Tensor _foreach_addcdiv_.Scalar _foreach_addcdiv_.ScalarList
_foreach_addcdiv_.Tensor _foreach_addcmul.Scalar _foreach_addcmul.ScalarList _foreach_addcmul.Tensor
_foreach_addcmul_.Scalar _foreach_addcmul_.ScalarList _foreach_addcmul_.Tensor _foreach_asin
_foreach_asin_ _foreach_atan _foreach_atan_ _foreach_ceil _foreach_ceil_ _foreach_clamp_max.List
_foreach_clamp_max.Scalar _foreach_clamp_max.ScalarList _foreach_clamp_max_.List
_foreach_clamp_max_.Scalar _foreach_clamp_max_.ScalarList _foreach_clamp_min.List
_foreach_clamp_min.Scalar _foreach_clamp_min.ScalarList _foreach_clamp_min_.List
_foreach_clamp_min_.Scalar _foreach_clamp_min_.ScalarList _foreach_copy_ _foreach_cos _foreach_cos_
_foreach_cosh _foreach_cosh_ _foreach_div.List _foreach_div.Scalar _foreach_div.ScalarList
_foreach_div_.List _foreach_div_.Scalar _foreach_div_.ScalarList _foreach_erf _foreach_erf_
_foreach_erfc _foreach_erfc_ _foreach_exp _foreach_exp_ _foreach_expm1 _foreach_expm1_
_foreach_floor _foreach_floor_ _foreach_frac _foreach_frac_ _foreach_lerp.List _foreach_lerp.Scalar
_foreach_lerp_.List _foreach_lerp_.Scalar _foreach_log _foreach_log10 _foreach_log10_ _foreach_log1p
_foreach_log1p_ _foreach_log2 _foreach_log2_ _foreach_log_ _foreach_maximum.List
_foreach_maximum.Scalar _foreach_maximum.ScalarList _foreach_maximum_.List _foreach_maximum_.Scalar
_foreach_maximum_.ScalarList _foreach_minimum.List _foreach_minimum.Scalar
_foreach_minimum.ScalarList _foreach_minimum_.List _foreach_minimum_.Scalar
_foreach_minimum_.ScalarList _foreach_mul.List _foreach_mul.Scalar _foreach_mul.ScalarList
_foreach_mul_.List _foreach_mul_.Scalar _foreach_mul_.ScalarList _foreach_neg _foreach_neg_
_foreach_norm.Scalar _foreach_pow.List _foreach_pow.Scalar _foreach_pow.ScalarAndTensor
_foreach_pow.ScalarList _foreach_pow_.List _foreach_pow_.Scalar _foreach_pow_.ScalarList
_foreach_reciprocal _foreach_reciprocal_ _foreach_round _foreach_round_ _foreach_sigmoid
_foreach_sigmoid_ _foreach_sign _foreach_sign_ _foreach_sin _foreach_sin_ _foreach_sinh
_foreach_sinh_ _foreach_sqrt _foreach_sqrt_ _foreach_sub.List _foreach_sub.Scalar
_foreach_sub.ScalarList _foreach_sub_.List _foreach_sub_.Scalar _foreach_sub_.ScalarList
_foreach_tan _foreach_tan_ _foreach_tanh _foreach_tanh_ _foreach_trunc _foreach_trunc_
_foreach_zero_ _fused_adamw_ _fused_sdp_choice _fused_sgd_ _fused_sgd_.tensor_lr _index_put_impl_
_lazy_clone _linalg_svd _linalg_svd.U _local_scalar_dense _log_softmax _log_softmax.out
_log_softmax_backward_data _log_softmax_backward_data.out _masked_scale _masked_softmax
_native_batch_norm_legit _native_multi_head_attention _nnpack_spatial_convolution
_pack_padded_sequence _pad_packed_sequence _pdist_forward _pin_memory _prelu_kernel
_prelu_kernel_backward _reshape_alias _scaled_grouped_mm _scaled_mm
_slow_conv2d_backward.output_mask _slow_conv2d_forward _slow_conv2d_forward.output _softmax
_softmax.out _softmax_backward_data _softmax_backward_data.out _thnn_fused_gru_cell
_thnn_fused_lstm_cell _thnn_fused_lstm_cell_backward_impl _to_copy _transform_bias_rescale_qkv
_unique _unique2 _upsample_bicubic2d_aa _upsample_bicubic2d_aa.out _upsample_bicubic2d_aa_backward
_upsample_bicubic2d_aa_backward.grad_input _upsample_bilinear2d_aa _upsample_bilinear2d_aa.out
_upsample_bilinear2d_aa_backward _upsample_bilinear2d_aa_backward.grad_input
_upsample_nearest_exact1d _upsample_nearest_exact1d.out _upsample_nearest_exact1d_backward
_upsample_nearest_exact1d_backward.grad_input _upsample_nearest_exact2d
_upsample_nearest_exact2d.out _upsample_nearest_exact2d_backward
_upsample_nearest_exact2d_backward.grad_input _upsample_nearest_exact3d
_upsample_nearest_exact3d.out _upsample_nearest_exact3d_backward
_upsample_nearest_exact3d_backward.grad_input _weight_norm abs abs.out abs_ acos acos.out acos_
acosh acosh.out acosh_ adaptive_avg_pool2d adaptive_avg_pool2d.out adaptive_avg_pool3d.out
adaptive_avg_pool3d_backward.grad_input adaptive_max_pool2d adaptive_max_pool2d.out
adaptive_max_pool2d_backward adaptive_max_pool2d_backward.grad_input adaptive_max_pool3d
adaptive_max_pool3d.out adaptive_max_pool3d_backward adaptive_max_pool3d_backward.grad_input
add.Scalar add.Tensor add.out add_.Scalar add_.Tensor addbmm addbmm.out addbmm_ addcdiv addcdiv.out
addcdiv_ addcmul addcmul.out addcmul_ addmm addmm.out addmm_ addmv addmv.out addmv_ addr addr.out
addr_ affine_grid_generator affine_grid_generator_backward all all.all_out all.dim all.out amax
amax.out amin amin.out aminmax aminmax.out angle angle.out any any.all_out any.dim any.out arange
arange.out arange.start arange.start_out arange.start_step argmax.out argmin argmin.out argsort
argsort.stable as_strided as_strided_ asin asin.out asin_ asinh asinh.out asinh_ atan atan.out atan2
atan2.out atan2_ atan_ atanh atanh.out atanh_ avg_pool2d avg_pool2d.out avg_pool2d_backward
avg_pool2d_backward.grad_input avg_pool3d avg_pool3d.out avg_pool3d_backward
avg_pool3d_backward.grad_input baddbmm baddbmm.out baddbmm_ bartlett_window bartlett_window.periodic
batch_norm_backward_elemt batch_norm_backward_reduce batch_norm_elemt batch_norm_elemt.out
batch_norm_gather_stats_with_counts batch_norm_stats bernoulli bernoulli.out bernoulli.p
bernoulli_.Tensor bernoulli_.float binary_cross_entropy binary_cross_entropy.out
binary_cross_entropy_backward binary_cross_entropy_backward.grad_input
binary_cross_entropy_with_logits bincount bitwise_and.Scalar bitwise_and.Scalar_out
bitwise_and.Tensor bitwise_and.Tensor_out bitwise_and_.Scalar bitwise_and_.Tensor
bitwise_left_shift.Tensor_out bitwise_not bitwise_not.out bitwise_not_ bitwise_or.Scalar
bitwise_or.Scalar_out bitwise_or.Tensor bitwise_or.Tensor_out bitwise_right_shift.Tensor_out
bitwise_xor.Scalar bitwise_xor.Scalar_out bitwise_xor.Tensor bitwise_xor.Tensor_out
bitwise_xor_.Scalar bitwise_xor_.Tensor blackman_window blackman_window.periodic bmm bmm.out
bucketize.Scalar bucketize.Tensor bucketize.Tensor_out cat cat.out cdist ceil ceil.out ceil_ celu
celu_ channel_shuffle clamp clamp.Tensor clamp.Tensor_out clamp.out clamp_ clamp_.Tensor clamp_max
clamp_max.Tensor clamp_max.Tensor_out clamp_max.out clamp_max_ clamp_max_.Tensor clamp_min
clamp_min.Tensor clamp_min.Tensor_out clamp_min.out clamp_min_ clamp_min_.Tensor clone col2im
col2im.out complex complex.out constant_pad_nd contiguous conv_tbc conv_tbc_backward convolution
convolution_backward convolution_backward_overrideable convolution_overrideable copy_ cos cos.out
cos_ cosh cosh.out cosh_ count_nonzero count_nonzero.dim_IntList cumprod.out cumsum cumsum.out
div.Scalar div.Scalar_mode div.Tensor div.Tensor_mode div.out div.out_mode div_.Scalar
div_.Scalar_mode div_.Tensor div_.Tensor_mode dot dot.out elu elu.out elu_ elu_backward
elu_backward.grad_input embedding embedding_dense_backward embedding_renorm_ empty.memory_format
empty_like empty_strided eq.Scalar eq.Scalar_out eq.Tensor eq.Tensor_out eq_.Scalar eq_.Tensor equal
erf erf.out erf_ erfc erfc.out erfc_ erfinv erfinv.out erfinv_ exp exp.out exp2 exp2.out exp2_ exp_
expm1 expm1.out expm1_ exponential_ eye eye.m eye.m_out eye.out fft_fftshift fft_ifftshift
fill_.Scalar fill_.Tensor fill_diagonal_ flatten_dense_tensors flip floor floor.out floor_
floor_divide floor_divide.Scalar floor_divide.out floor_divide_.Scalar floor_divide_.Tensor
fmod.Scalar fmod.Scalar_out fmod.Tensor fmod.Tensor_out fmod_.Scalar fmod_.Tensor frac frac.out
frac_ full full.out gather gather.out gcd.out ge.Scalar ge.Scalar_out ge.Tensor ge.Tensor_out
ge_.Scalar ge_.Tensor gelu.out gelu_backward glu glu.out glu_backward glu_backward.grad_input
grid_sampler_2d grid_sampler_2d_backward grid_sampler_3d grid_sampler_3d_backward gru.input
gt.Scalar gt.Scalar_out gt.Tensor gt.Tensor_out gt_.Scalar gt_.Tensor hamming_window
hamming_window.periodic hamming_window.periodic_alpha hamming_window.periodic_alpha_beta hann_window
hann_window.periodic hardshrink hardshrink.out hardshrink_backward hardshrink_backward.grad_input
hardsigmoid hardsigmoid.out hardsigmoid_ hardsigmoid_backward hardswish hardswish.out hardswish_
hardswish_backward hardtanh hardtanh.out hardtanh_ hardtanh_backward hardtanh_backward.grad_input
histc histc.out im2col im2col.out index.Tensor index_add index_add.out index_copy index_copy.out
index_copy_ index_fill.int_Scalar index_fill.int_Tensor index_fill_.int_Scalar
index_fill_.int_Tensor index_put index_put_ index_select index_select.out inverse inverse.out
is_pinned is_set_to isclose isfinite isin.Scalar_Tensor_out isin.Tensor_Scalar
isin.Tensor_Scalar_out isin.Tensor_Tensor isin.Tensor_Tensor_out isnan isneginf.out isposinf.out
kl_div kthvalue kthvalue.values l1_loss le.Scalar le.Scalar_out le.Tensor le.Tensor_out le_.Scalar
le_.Tensor leaky_relu leaky_relu.out leaky_relu_ leaky_relu_backward leaky_relu_backward.grad_input
lerp.Scalar lerp.Scalar_out lerp.Tensor lerp.Tensor_out lerp_.Scalar lerp_.Tensor linalg_cholesky
linalg_cholesky.out linalg_cross linalg_cross.out linalg_qr linalg_qr.out linalg_solve_triangular
linalg_solve_triangular.out linalg_vector_norm linalg_vector_norm.out linspace linspace.out log
log.out log10 log10.out log10_ log1p log1p.out log1p_ log2 log2.out log2_ log_ log_sigmoid
log_sigmoid.out log_sigmoid_backward log_sigmoid_backward.grad_input log_sigmoid_forward
log_sigmoid_forward.output logaddexp logaddexp.out logaddexp2 logaddexp2.out logical_and
logical_and.out logical_and_ logical_not logical_not.out logical_not_ logical_or logical_or.out
logical_or_ logical_xor logical_xor.out logit logit.out logit_ logit_backward
logit_backward.grad_input logspace.out logsumexp logsumexp.out lstm.data lstm.input lstm_cell
lt.Scalar lt.Scalar_out lt.Tensor lt.Tensor_out lt_.Scalar lt_.Tensor masked_fill_.Scalar
masked_fill_.Tensor masked_scatter_ masked_select masked_select.out matmul matmul.out
matmul_backward max max.dim max.dim_max max.out max_pool2d_with_indices max_pool2d_with_indices.out
max_pool2d_with_indices_backward max_pool2d_with_indices_backward.grad_input max_pool3d_with_indices
max_pool3d_with_indices.out max_pool3d_with_indices_backward
max_pool3d_with_indices_backward.grad_input max_unpool2d max_unpool2d.out max_unpool3d
max_unpool3d.out maximum maximum.out mean mean.dim mean.out median median.dim median.dim_values min
min.dim min.dim_min min.out minimum minimum.out mish mish.out mish_ mish_backward mm mm.out mse_loss
mse_loss.out mse_loss_backward mse_loss_backward.grad_input mul.Scalar mul.Tensor mul.out
mul_.Scalar mul_.Tensor multilabel_margin_loss multilabel_margin_loss.out
multilabel_margin_loss_forward multilabel_margin_loss_forward.output multinomial multinomial.out mv
mv.out nan_to_num nan_to_num.out nan_to_num_ nanmean.out nanmedian nanmedian.dim nansum nansum.out
native_batch_norm native_batch_norm.out native_batch_norm_backward native_dropout
native_dropout_backward native_group_norm native_group_norm_backward native_layer_norm
native_layer_norm_backward ne.Scalar ne.Scalar_out ne.Tensor ne.Tensor_out ne_.Scalar ne_.Tensor neg
neg.out neg_ new_empty_strided nll_loss2d_backward nll_loss2d_backward.grad_input nll_loss2d_forward
nll_loss2d_forward.output nll_loss_backward nll_loss_backward.grad_input nll_loss_forward
nll_loss_forward.output nonzero nonzero.out norm.Scalar norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype
norm.ScalarOpt_dtype norm.dtype_out norm.out normal.Tensor_Tensor normal.Tensor_Tensor_out
normal.Tensor_float normal.Tensor_float_out normal.float_Tensor normal.float_Tensor_out
normal.float_float normal.float_float_out normal_ one_hot ones ones.out ones_like pdist polar
polar.out pow.Scalar pow.Scalar_out pow.Tensor_Scalar pow.Tensor_Scalar_out pow.Tensor_Tensor
pow.Tensor_Tensor_out pow_.Scalar pow_.Tensor prod prod.dim_int prod.int_out put_
quantize_per_channel quantize_per_tensor random_ random_.from random_.to randperm randperm.generator
randperm.generator_out randperm.out range range.out range.step reciprocal reciprocal.out reciprocal_
record_stream reflection_pad1d reflection_pad1d.out reflection_pad1d_backward
reflection_pad1d_backward.grad_input reflection_pad2d reflection_pad2d.out reflection_pad2d_backward
reflection_pad2d_backward.grad_input reflection_pad3d reflection_pad3d.out reflection_pad3d_backward
reflection_pad3d_backward.grad_input relu relu_ remainder.Scalar remainder.Scalar_Tensor
remainder.Scalar_out remainder.Tensor remainder.Tensor_out remainder_.Scalar remainder_.Tensor
renorm renorm.out renorm_ repeat repeat_interleave.Tensor repeat_interleave.self_Tensor
repeat_interleave.self_int replication_pad1d replication_pad1d.out replication_pad1d_backward
replication_pad1d_backward.grad_input replication_pad2d replication_pad2d.out
replication_pad2d_backward replication_pad2d_backward.grad_input replication_pad3d
replication_pad3d.out replication_pad3d_backward replication_pad3d_backward.grad_input resize_
resize_as_ roll round round.decimals round.decimals_out round.out round_ round_.decimals
rrelu_with_noise rrelu_with_noise.out rrelu_with_noise_ rsqrt rsqrt.out rsqrt_ rsub.Scalar
rsub.Tensor scaled_dot_product_attention scatter.src_out scatter.value_out scatter_.src
scatter_.value scatter_add scatter_add_ scatter_reduce.two scatter_reduce.two_out
scatter_reduce_.two searchsorted.Scalar searchsorted.Tensor searchsorted.Tensor_out set_
set_.source_Storage set_.source_Storage_storage_offset set_.source_Tensor sgn sgn.out sigmoid
sigmoid.out sigmoid_ sigmoid_backward sigmoid_backward.grad_input sign sign.out sign_ signbit.out
silu silu.out silu_ silu_backward silu_backward.grad_input sin sin.out sin_ sinc sinc.out sinc_ sinh
sinh.out sinh_ slogdet slow_conv3d_forward slow_conv3d_forward.output slow_conv_dilated2d
slow_conv_transpose2d slow_conv_transpose2d.out smooth_l1_loss smooth_l1_loss.out
smooth_l1_loss_backward smooth_l1_loss_backward.grad_input soft_margin_loss soft_margin_loss.out
soft_margin_loss_backward soft_margin_loss_backward.grad_input softmax.int softplus softplus.out
softplus_backward.grad_input softshrink softshrink.out softshrink_backward
softshrink_backward.grad_input sort sort.stable sort.values sort.values_stable
split_with_sizes_copy.out sqrt sqrt.out sqrt_ squeeze squeeze.dim stack stack.out std.correction
std.correction_out std_mean.correction stft sub.Scalar sub.Tensor sub.out sub_.Scalar sub_.Tensor
sum sum.IntList_out sum.dim_IntList take take.out tan tan.out tan_ tanh tanh.out tanh_ tanh_backward
tanh_backward.grad_input threshold threshold.out threshold_ threshold_backward topk topk.values
trace triangular_solve.X tril tril.out tril_ tril_indices triu triu.out triu_ triu_indices trunc
trunc.out trunc_ unfold unfold_backward uniform_ unique_consecutive unique_dim unsqueeze
upsample_bicubic2d upsample_bicubic2d.out upsample_bicubic2d_backward
upsample_bicubic2d_backward.grad_input upsample_bilinear2d upsample_bilinear2d.out
upsample_bilinear2d_backward upsample_bilinear2d_backward.grad_input upsample_linear1d
upsample_linear1d.out upsample_linear1d_backward upsample_nearest1d upsample_nearest1d.out
upsample_nearest1d_backward upsample_nearest1d_backward.grad_input upsample_nearest2d
upsample_nearest2d.out upsample_nearest2d_backward upsample_nearest2d_backward.grad_input
upsample_nearest3d upsample_nearest3d.out upsample_nearest3d_backward
upsample_nearest3d_backward.grad_input upsample_trilinear3d upsample_trilinear3d.out
upsample_trilinear3d_backward upsample_trilinear3d_backward.grad_input var.correction
var.correction_out var_mean.correction vdot vdot.out view view_as_complex view_as_real where
where.self where.self_out xlogy.OutScalar_Other xlogy.OutScalar_Self xlogy.OutTensor
xlogy.Scalar_Other xlogy.Scalar_Self xlogy.Tensor xlogy_.Scalar_Other xlogy_.Tensor zero_ zeros
zeros.out
)";

}  // namespace

std::vector<std::string_view> words_of(std::string_view text) {
  constexpr std::string_view kSpace = " \n";
  std::vector<std::string_view> words;
  for (auto start = text.find_first_not_of(kSpace); start != std::string_view::npos;) {
    const auto end = text.find_first_of(kSpace, start);
    words.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(kSpace, end);
  }
  return words;
}

const std::set<std::string_view>& native_overloads() {
  static const auto& overloads = []() -> auto& {
    std::vector<std::string_view> words = words_of(kNativeOverloads);
    for (const std::string_view row : torch_adapter::native_overloads_of_this_version()) {
      std::ranges::copy(words_of(row), std::back_inserter(words));
    }
    return runtime::immortal<std::set<std::string_view>>(words.begin(), words.end());
  }();
  return overloads;
}

}  // namespace foothill::rules

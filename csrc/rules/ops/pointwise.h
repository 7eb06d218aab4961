#pragma once

#include <array>

#include "rules/record.h"

namespace foothill::rules {

/// Arithmetic, comparisons and elementary functions.
inline constexpr auto kPointwiseOps = std::to_array<OpRecord>({
    Op("add.Tensor add.Scalar add.out add_.Tensor add_.Scalar")
        .kernel("aclnnAdd", "hicann/ops-math math/add")
        .dtypes("self", kClassic)
        .in_float32_if(has_factor_or_number),
    Op("sub.Tensor sub.Scalar sub.out sub_.Tensor sub_.Scalar")
        .kernel("aclnnSub", "hicann/ops-math math/sub")
        .dtypes("self", kClassic)
        .in_float32_if(has_factor_or_number),
    // Unlike `sub`, it rounds its number to half precision first, as the CPU does.
    Op("rsub.Scalar")
        .kernel("aclnnRsubs", "hicann/ops-math math/sub")
        .dtypes("self", kNumbers | kComplex)
        .route(Route::kWholeOnCpu),
    Op("mul.Tensor mul.Scalar mul.out mul_.Tensor mul_.Scalar")
        .kernel("aclnnMul", "hicann/ops-math math/mul")
        .dtypes("self", kClassic),
    Op("div.Tensor div.Scalar div.out div_.Tensor div_.Scalar")
        .kernel("aclnnDiv", "hicann/ops-math math/div")
        .dtypes("self", kClassic),
    Op("div.Tensor_mode div.Scalar_mode div.out_mode div_.Tensor_mode div_.Scalar_mode")
        .kernel("aclnnDivMod", "hicann/ops-math math/div")
        .dtypes("self", kClassic)
        .in_float32(),
    Op("floor_divide floor_divide.Scalar floor_divide.out floor_divide_.Tensor "
       "floor_divide_.Scalar")
        .kernel("aclnnFloorDivide", "hicann/ops-math math/floor_div")
        .dtypes("self", kReal),
    Op("fmod.Tensor fmod.Tensor_out fmod_.Tensor")
        .kernel("aclnnFmodTensor", "hicann/ops-math math/mod")
        .dtypes("*", kNumbers & ~kI16),
    Op("fmod.Scalar fmod.Scalar_out fmod_.Scalar")
        .kernel("aclnnFmodScalar", "hicann/ops-math math/mod")
        .dtypes("self", kNumbers & ~kI16),
    Op("pow.Tensor_Scalar pow.Tensor_Scalar_out pow_.Scalar")
        .kernel("aclnnPowTensorScalar", "hicann/ops-math math/pow")
        .dtypes("self", kClassic)
        .in_float32(),
    Op("pow.Tensor_Tensor pow.Tensor_Tensor_out pow_.Tensor")
        .kernel("aclnnPowTensorTensor", "hicann/ops-math math/pow")
        .dtypes("self", kClassic),
    Op("addcmul addcmul.out addcmul_")
        .kernel("aclnnAddcmul", "hicann/ops-math math/addcmul")
        .dtypes("*", kNumbers & ~kI16),
    Op("addcdiv addcdiv.out addcdiv_")
        .kernel("aclnnAddcdiv", "hicann/ops-math math/addcdiv")
        .dtypes("*", kAllFloats | kI64),
    Op("lerp.Scalar lerp.Scalar_out lerp_.Scalar")
        .kernel("aclnnLerps", "hicann/ops-math math/lerp")
        .dtypes("self", kFloats),
    Op("lerp.Tensor lerp.Tensor_out lerp_.Tensor")
        .kernel("aclnnLerp", "hicann/ops-math math/lerp")
        .dtypes("self", kFloats),
    Op("maximum maximum.out")
        .kernel("aclnnMaximum", "hicann/ops-math math/maximum")
        .dtypes("self", kReal),
    Op("minimum minimum.out")
        .kernel("aclnnMinimum", "hicann/ops-math math/minimum")
        .dtypes("self", kReal),
    Op("clamp clamp.out clamp_")
        .kernel("aclnnClamp", "hicann/ops-math conversion/clip_by_value_v2")
        .dtypes("self", kNumbers),
    Op("clamp_min clamp_min.out clamp_min_")
        .kernel("aclnnClampMin", "hicann/ops-math conversion/clip_by_value_v2")
        .dtypes("self", kNumbers),
    Op("clamp_max clamp_max.out clamp_max_")
        .kernel("aclnnClampMax", "hicann/ops-math conversion/clip_by_value_v2")
        .dtypes("self", kNumbers),
    Op("where.self where.self_out")
        .kernel("aclnnSWhere", "hicann/ops-math math/select")
        .dtypes("self", kClassic | kWideUnsigned),
    Op("atan2 atan2.out atan2_")
        .kernel("aclnnAtan2", "hicann/ops-math math/atan2")
        .dtypes("self", kReal),
    Op("polar polar.out").kernel("aclnnPolar", "hicann/ops-math math/polar").dtypes("abs", kF32),

    Op("eq.Scalar eq.Scalar_out eq_.Scalar")
        .kernel("aclnnEqScalar", "hicann/ops-math math/equal")
        .dtypes("self", kClassic),
    Op("eq.Tensor eq.Tensor_out eq_.Tensor")
        .kernel("aclnnEqTensor", "hicann/ops-math math/equal")
        .dtypes("*", kClassic),
    Op("ne.Scalar ne.Scalar_out ne_.Scalar")
        .kernel("aclnnNeScalar", "hicann/ops-math math/not_equal")
        .dtypes("self", kClassic),
    Op("ne.Tensor ne.Tensor_out ne_.Tensor")
        .kernel("aclnnNeTensor", "hicann/ops-math math/not_equal")
        .dtypes("self", kClassic),
    Op("isclose").kernel("aclnnIsClose", "hicann/ops-math math/is_close").dtypes("self", kReal),
    Op("isfinite").kernel("aclnnIsFinite", "hicann/ops-math math/is_finite").dtypes("self", kReal),
    Op("logical_and logical_and.out logical_and_")
        .kernel("aclnnLogicalAnd", "hicann/ops-math math/logical_and")
        .dtypes("self", kClassic),
    Op("logical_or logical_or.out logical_or_")
        .kernel("aclnnLogicalOr", "hicann/ops-math math/logical_or")
        .dtypes("self", kClassic),
    Op("logical_xor logical_xor.out")
        .kernel("aclnnLogicalXor", "hicann/ops-math math/not_equal")
        .dtypes("self", kClassic),
    Op("logical_not logical_not.out logical_not_")
        .kernel("aclnnLogicalNot", "hicann/ops-math math/logical_not")
        .dtypes("self", kReal),
    Op("bitwise_not bitwise_not.out bitwise_not_")
        .kernel("aclnnBitwiseNot", "hicann/ops-math math/bitwise_not")
        .dtypes("self", kBool | kInts),

    Op("abs abs.out abs_")
        .kernel("aclnnAbs", "hicann/ops-math math/abs")
        .dtypes("self", kReal | kC64)
        .also_takes("self", kBool, c10::kByte)
        .results_like("self"),
    Op("neg neg.out neg_")
        .kernel("aclnnNeg", "hicann/ops-math math/neg")
        .dtypes("self", kAllFloats | kComplex | kI8 | kI32 | kI64),
    Op("sign sign.out sign_ sgn sgn.out")
        .kernel("aclnnSign", "hicann/ops-math math/sign")
        .any_rank()
        .dtypes("self", kAllFloats | kComplex | kBool | kI32 | kI64),
    Op("sqrt sqrt.out sqrt_")
        .kernel("aclnnSqrt", "hicann/ops-math math/sqrt")
        .dtypes("self", kClassic),
    Op("rsqrt rsqrt.out rsqrt_")
        .kernel("aclnnRsqrt", "hicann/ops-math math/rsqrt")
        .dtypes("self", kClassic)
        .in_float32(),
    Op("reciprocal reciprocal.out reciprocal_")
        .kernel("aclnnReciprocal", "hicann/ops-math math/reciprocal")
        .dtypes("self", kClassic),
    Op("exp exp.out exp_")
        .kernel("aclnnExp", "hicann/ops-math math/exp")
        .dtypes("self", kAllFloats | kComplex | kBool | kI64),
    Op("exp2 exp2.out exp2_").kernel("aclnnExp2", "hicann/ops-math math/pow").dtypes("self", kReal),
    // The kernel's check lacks float64, but torch_npu's list of verified dtypes has it.
    Op("expm1 expm1.out expm1_")
        .kernel("aclnnExpm1", "hicann/ops-math math/expm1")
        .dtypes("self", kAllFloats | kBool | kI64),
    Op("log log.out log_").kernel("aclnnLog", "hicann/ops-math math/log").dtypes("self", kClassic),
    Op("log2 log2.out log2_")
        .kernel("aclnnLog2", "hicann/ops-math math/log")
        .dtypes("self", kClassic),
    Op("log10 log10.out log10_")
        .kernel("aclnnLog10", "hicann/ops-math math/log")
        .dtypes("self", kClassic),
    Op("log1p log1p.out log1p_")
        .kernel("aclnnLog1p", "hicann/ops-math math/log1p")
        .dtypes("self", kReal),
    Op("sin sin.out sin_").kernel("aclnnSin", "hicann/ops-math math/sin").dtypes("self", kClassic),
    Op("cos cos.out cos_").kernel("aclnnCos", "hicann/ops-math math/cos").dtypes("self", kClassic),
    Op("tan tan.out tan_").kernel("aclnnTan", "hicann/ops-math math/tan").dtypes("self", kClassic),
    Op("asin asin.out asin_")
        .kernel("aclnnAsin", "hicann/ops-math math/asin")
        .dtypes("self", kReal),
    Op("acos acos.out acos_")
        .kernel("aclnnAcos", "hicann/ops-math math/acos")
        .dtypes("self", kReal),
    Op("atan atan.out atan_")
        .kernel("aclnnAtan", "hicann/ops-math math/atan")
        .dtypes("self", kReal),
    Op("sinc sinc.out sinc_")
        .kernel("aclnnSinc", "hicann/ops-math math/sinc")
        .dtypes("self", kReal),
    Op("erf erf.out erf_")
        .kernel("aclnnErf", "hicann/ops-math math/erf")
        .dtypes("self", kAllFloats | kBool | kI64),
    Op("erfc erfc.out erfc_")
        .kernel("aclnnErfc", "hicann/ops-math math/erfc")
        .dtypes("self", kAllFloats | kBool | kI64),
    Op("erfinv erfinv.out erfinv_")
        .kernel("aclnnErfinv", "hicann/ops-nn activation/erfinv")
        .dtypes("self", kRealButF64),
    Op("frac frac.out frac_")
        .kernel("aclnnFrac", "hicann/ops-math math/sub")
        .dtypes("self", kFloats | kInts)
        .also_takes("self", kInts, c10::kDouble)
        .results_like("self"),
    // The caller takes integers past the kernel.
    Op("trunc trunc.out trunc_")
        .kernel("aclnnTrunc", "hicann/ops-math math/trunc")
        .dtypes("self", kRealButF64 | kWideUnsigned)
        .also_takes("self", kBool, c10::kByte)
        .results_like("self"),
    Op("nan_to_num nan_to_num.out nan_to_num_")
        .kernel("aclnnNanToNum", "hicann/ops-math math/nan_to_num")
        .dtypes("self", kRealButF64),

    // Ops whose limits on the card are not recorded.
    Op("conj_physical_").route(Route::kWholeOnCpu),
    Op("conj_physical.out").route(Route::kNotReached),
    Op("rsub.Tensor").in_float32_if(has_factor_or_number),
    Op("xlogy.OutTensor xlogy.Tensor xlogy_.Tensor linalg_cross linalg_cross.out").in_float32(),
});

}  // namespace foothill::rules

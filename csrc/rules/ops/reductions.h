#pragma once

#include <array>

#include "rules/record.h"

namespace foothill::rules {

/// Reductions, sorting, searching and sampling.
inline constexpr auto kReductionOps = std::to_array<OpRecord>({
    Op("sum sum.dim_IntList sum.IntList_out")
        .kernel("aclnnReduceSum", "hicann/ops-math math/reduce_sum")
        .dtypes("self", kClassic),
    Op("nansum nansum.out")
        .kernel("aclnnReduceNansum", "hicann/ops-math math/reduce_nansum")
        .dtypes("self", kRealButF64)
        .dtypes("self", chip::k310P, kRealButF64),
    Op("mean mean.dim mean.out")
        .kernel("aclnnMean", "hicann/ops-math math/reduce_mean")
        .dtypes("self", kNumbers | kComplex)
        .also_takes("self", kInts, c10::kDouble)
        .results_like("self"),
    Op("prod prod.dim_int prod.int_out")
        .kernel("aclnnProd", "hicann/ops-math math/reduce_prod")
        .dtypes("self", kClassic)
        .in_float32(),
    Op("logsumexp logsumexp.out")
        .kernel("aclnnLogSumExp", "hicann/ops-math math/reduce_log_sum_exp")
        .dtypes("self", kRealButF64),
    Op("linalg_vector_norm linalg_vector_norm.out")
        .kernel("aclnnLinalgVectorNorm", "hicann/ops-nn norm/lp_norm_v2")
        .dtypes("self", kReal | kWideUnsigned),
    Op("all all.all_out all.dim all.out")
        .kernel("aclnnAll", "hicann/ops-math math/reduce_all")
        .dtypes("self", kReal),
    Op("any any.all_out any.dim any.out")
        .kernel("aclnnAny", "hicann/ops-math math/reduce_any")
        .dtypes("self", kReal),
    Op("max").kernel("aclnnMax", "hicann/ops-math math/reduce_max").dtypes("self", kReal),
    Op("min").kernel("aclnnMin", "hicann/ops-math math/reduce_min").dtypes("self", kReal),
    Op("amax amax.out")
        .kernel("aclnnAmax", "hicann/ops-math math/reduce_max")
        .dtypes("self", kReal),
    Op("amin amin.out")
        .kernel("aclnnAmin", "hicann/ops-math math/reduce_min")
        .dtypes("self", kReal),
    Op("aminmax aminmax.out")
        .kernel("aclnnAminmax", "hicann/ops-math math/reduce_min")
        .dtypes("self", kReal),
    Op("max.dim max.dim_max")
        .kernel("aclnnMaxDim", "hicann/ops-math math/arg_max_with_value")
        .dtypes("self", kFloats | kBool | kI64),
    Op("min.dim min.dim_min")
        .kernel("aclnnMinDim", "hicann/ops-math math/arg_min_with_value")
        .dtypes("self", kFloats | kBool | kI64),
    Op("argmax argmax.out")
        .kernel("aclnnArgMax", "hicann/ops-math math/arg_max_v2")
        .any_rank()
        .dtypes("self", kNumbers),
    Op("argmin argmin.out")
        .kernel("aclnnArgMin", "hicann/ops-math math/arg_min")
        .any_rank()
        .dtypes("self", kNumbers),

    Op("sort sort.values argsort")
        .kernel("aclnnSort", "hicann/ops-math math/sort")
        .any_rank()
        .dtypes("self", kRealButF64),
    Op("sort.stable sort.values_stable argsort.stable")
        .kernel("aclnnSort", "hicann/ops-math math/sort")
        .any_rank()
        .dtypes("self", kRealButF64)
        .dtypes("self", chip::k310P, kRealButF64),
    Op("topk topk.values")
        .kernel("aclnnTopk", "hicann/ops-nn index/gather_elements")
        .dtypes("self", kNumbers),
    Op("kthvalue kthvalue.values")
        .kernel("aclnnKthvalue", "hicann/ops-nn index/gather_v2")
        .dtypes("self", kFloats | kInts),
    Op("median")
        .kernel("aclnnMedian", "hicann/ops-nn index/gather_v2")
        .dtypes("self", kFloats | kInts),
    Op("median.dim median.dim_values")
        .kernel("aclnnMedianDim", "hicann/ops-nn index/gather_v2")
        .dtypes("self", kFloats | kInts),
    Op("searchsorted.Tensor searchsorted.Tensor_out")
        .kernel("aclnnSearchSorted", "hicann/ops-math math/search_sorted")
        .dtypes("sorted_sequence", kNumbers & ~kBF16)
        .dtypes("self", kNumbers & ~kBF16),
    Op("bucketize.Tensor bucketize.Tensor_out")
        .kernel("aclnnSearchSorted", "hicann/ops-math math/search_sorted")
        .dtypes("boundaries", kNumbers & ~kBF16)
        .dtypes("self", kNumbers & ~kBF16),
    Op("histc histc.out")
        .kernel("aclnnHistc", "hicann/ops-math math/histogram_v2")
        .dtypes("self", kInts | kF16 | kF32),
    Op("nonzero nonzero.out")
        .kernel("aclnnNonzero", "hicann/ops-nn index/non_zero")
        .dtypes("self", kReal),

    Op("normal_")
        .kernel("aclnnInplaceNormal", "hicann/ops-math random/dsa_random_normal")
        .dtypes("self", kReal),
    Op("uniform_")
        .kernel("aclnnInplaceUniform", "hicann/ops-math random/dsa_random_uniform")
        .dtypes("self", kNumbers),
    Op("multinomial multinomial.out")
        .kernel("aclnnMultinomial", "hicann/ops-math random/stateless_sample_multinomial")
        .any_rank()
        .dtypes("self", kAllFloats),

    // Ops whose limits on the card are not recorded.
    Op("mode.values nanmean.out").route(Route::kWholeOnCpu),
    Op("bernoulli_.Tensor").takes_from_host("p"),
});

}  // namespace foothill::rules

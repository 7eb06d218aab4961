#pragma once

#include <array>

#include "ops/limits/dtypes/sets.h"

namespace foothill::ops::dtypes {

/// Reductions, sorting, searching and sampling.
inline constexpr auto kReductionRows = std::to_array<DtypeRow>({
    {"sum sum.dim_IntList sum.IntList_out", "self", "aclnnReduceSum", kClassic, kGraph,
     "hicann/ops-math math/reduce_sum"},
    {"nansum nansum.out", "self", "aclnnReduceNansum", kRealButF64, kRealButF64,
     "hicann/ops-math math/reduce_nansum"},
    {"mean mean.dim mean.out", "self", "aclnnMean", kNumbers | kComplex, kGraph,
     "hicann/ops-math math/reduce_mean"},
    {"prod prod.dim_int prod.int_out", "self", "aclnnProd", kClassic, kGraph,
     "hicann/ops-math math/reduce_prod"},
    {"logsumexp logsumexp.out", "self", "aclnnLogSumExp", kRealButF64, kGraph,
     "hicann/ops-math math/reduce_log_sum_exp"},
    {"linalg_vector_norm linalg_vector_norm.out", "self", "aclnnLinalgVectorNorm",
     kReal | kWideUnsigned, kGraph, "hicann/ops-nn norm/lp_norm_v2"},
    {"all all.all_out all.dim all.out", "self", "aclnnAll", kReal, kGraph,
     "hicann/ops-math math/reduce_all"},
    {"any any.all_out any.dim any.out", "self", "aclnnAny", kReal, kGraph,
     "hicann/ops-math math/reduce_any"},
    {"max", "self", "aclnnMax", kReal, kGraph, "hicann/ops-math math/reduce_max"},
    {"min", "self", "aclnnMin", kReal, kGraph, "hicann/ops-math math/reduce_min"},
    {"amax amax.out", "self", "aclnnAmax", kReal, kGraph, "hicann/ops-math math/reduce_max"},
    {"amin amin.out", "self", "aclnnAmin", kReal, kGraph, "hicann/ops-math math/reduce_min"},
    {"aminmax aminmax.out", "self", "aclnnAminmax", kReal, kGraph,
     "hicann/ops-math math/reduce_min"},
    {"max.dim max.dim_max", "self", "aclnnMaxDim", kFloats | kBool | kI64, kGraph,
     "hicann/ops-math math/arg_max_with_value"},
    {"min.dim min.dim_min", "self", "aclnnMinDim", kFloats | kBool | kI64, kGraph,
     "hicann/ops-math math/arg_min_with_value"},
    {"argmax argmax.out", "self", "aclnnArgMax", kNumbers, kGraph,
     "hicann/ops-math math/arg_max_v2"},
    {"argmin argmin.out", "self", "aclnnArgMin", kNumbers, kGraph, "hicann/ops-math math/arg_min"},

    {"sort sort.values argsort", "self", "aclnnSort", kRealButF64, kGraph,
     "hicann/ops-math math/sort"},
    {"sort.stable sort.values_stable argsort.stable", "self", "aclnnSort", kRealButF64, kRealButF64,
     "hicann/ops-math math/sort"},
    {"topk topk.values", "self", "aclnnTopk", kNumbers, kGraph,
     "hicann/ops-nn index/gather_elements"},
    {"kthvalue kthvalue.values", "self", "aclnnKthvalue", kFloats | kInts, kGraph,
     "hicann/ops-nn index/gather_v2"},
    {"median", "self", "aclnnMedian", kFloats | kInts, kGraph, "hicann/ops-nn index/gather_v2"},
    {"median.dim median.dim_values", "self", "aclnnMedianDim", kFloats | kInts, kGraph,
     "hicann/ops-nn index/gather_v2"},
    {"searchsorted.Tensor searchsorted.Tensor_out", "sorted_sequence", "aclnnSearchSorted",
     kNumbers & ~kBF16, kGraph, "hicann/ops-math math/search_sorted"},
    {"searchsorted.Tensor searchsorted.Tensor_out", "self", "aclnnSearchSorted", kNumbers & ~kBF16,
     kGraph, "hicann/ops-math math/search_sorted"},
    {"bucketize.Tensor bucketize.Tensor_out", "boundaries", "aclnnSearchSorted", kNumbers & ~kBF16,
     kGraph, "hicann/ops-math math/search_sorted"},
    {"bucketize.Tensor bucketize.Tensor_out", "self", "aclnnSearchSorted", kNumbers & ~kBF16,
     kGraph, "hicann/ops-math math/search_sorted"},
    {"histc histc.out", "self", "aclnnHistc", kInts | kF16 | kF32, kGraph,
     "hicann/ops-math math/histogram_v2"},
    {"nonzero nonzero.out", "self", "aclnnNonzero", kReal, kGraph, "hicann/ops-nn index/non_zero"},

    {"normal_", "self", "aclnnInplaceNormal", kReal, kGraph,
     "hicann/ops-math random/dsa_random_normal"},
    {"uniform_", "self", "aclnnInplaceUniform", kNumbers, kGraph,
     "hicann/ops-math random/dsa_random_uniform"},
    {"multinomial multinomial.out", "self", "aclnnMultinomial", kAllFloats, kGraph,
     "hicann/ops-math random/stateless_sample_multinomial"},
});

}  // namespace foothill::ops::dtypes

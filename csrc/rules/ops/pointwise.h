#pragma once

#include <array>

#include "rules/record.h"

namespace foothill::rules {

/// Arithmetic, comparisons and elementary functions.
inline constexpr auto kPointwiseOps = std::to_array<OpRecord>({
    Op("nan_to_num nan_to_num.out nan_to_num_").defect(nan_to_num_on_310p),
    Op("add.Tensor add.Scalar add.out add_.Tensor add_.Scalar").in_float32_if(has_factor_or_number),
    Op("sub.Tensor sub.Scalar sub.out sub_.Tensor sub_.Scalar").in_float32_if(has_factor_or_number),
    // Unlike `sub`, it rounds its number to half precision first, as the CPU does.
    Op("rsub.Scalar").route(Route::kWholeOnCpu),
    Op("div.Tensor_mode div.Scalar_mode div.out_mode div_.Tensor_mode div_.Scalar_mode")
        .check_first(known_rounding_mode)
        .in_float32(),
    Op("pow.Tensor_Scalar pow.Tensor_Scalar_out pow_.Scalar").in_float32(),

    Op("abs abs.out abs_").also_takes("self", kBool, c10::kByte).results_like("self"),
    Op("rsqrt rsqrt.out rsqrt_").in_float32(),
    Op("frac frac.out frac_").also_takes("self", kInts, c10::kDouble).results_like("self"),
    Op("conj_physical_").route(Route::kWholeOnCpu),
    Op("conj_physical.out").route(Route::kNotReached),
    Op("rsub.Tensor").in_float32_if(has_factor_or_number),
    Op("xlogy.OutTensor xlogy.Tensor xlogy_.Tensor linalg_cross linalg_cross.out").in_float32(),
});

}  // namespace foothill::rules

#pragma once

#include <array>

#include "rules/record.h"

namespace foothill::rules {

/// Reductions, sorting, searching and sampling.
inline constexpr auto kReductionOps = std::to_array<OpRecord>({
    Op("mean mean.dim mean.out").also_takes("self", kInts, c10::kDouble).results_like("self"),
    Op("prod prod.dim_int prod.int_out").in_float32(),

    Op("mode.values nanmean.out").route(Route::kWholeOnCpu),
    Op("bernoulli_.Tensor").takes_from_host("p"),
    Op("std.correction std.correction_out std_mean.correction var.correction var.correction_out "
       "var_mean.correction")
        .reaches_kernel_if(has_whole_correction),
});

}  // namespace foothill::rules

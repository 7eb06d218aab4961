#pragma once

#include <array>

#include "rules/record.h"

namespace foothill::rules {

/// Ops that move elements without computing.
inline constexpr auto kIndexingOps = std::to_array<OpRecord>({
    Op("searchsorted.Tensor searchsorted.Tensor_out searchsorted.Scalar").check_first(int64_sorter),
    Op("tril tril.out tril_").also_takes("self", kWideUnsigned, c10::kLong).results_like("self"),
    Op("triu triu.out triu_").also_takes("self", kWideUnsigned, c10::kLong).results_like("self"),

    Op("masked_select masked_select.out").also_takes("mask", kU8, c10::kBool),

    Op("index.Tensor")
        .check(at_most_eight_indexed_dimensions)
        .indexes("self", advanced_index)
        .takes_from_host("indices")
        .host_waits(HostWait::kForMasks),
    Op("index_put index_put_ _index_put_impl_")
        .defect(masked_assignment_on_310p)
        .indexes_in_place("self", advanced_index)
        .takes_from_host("indices")
        .host_waits(HostWait::kForMasks),
    Op("index_select index_select.out").indexes("self", along_dim),
    Op("index_add index_add.out index_add_").indexes_in_place("self", along_dim),
    Op("index_copy index_copy.out index_copy_")
        .indexes_in_place("self", along_dim)
        .also_takes("index", kI32, c10::kLong),
    Op("index_fill.int_Scalar index_fill.int_Tensor index_fill_.int_Scalar index_fill_.int_Tensor")
        .indexes_in_place("self", along_dim)
        .also_takes("index", kI32, c10::kLong),
    Op("gather gather.out")
        .also_takes("self", kWideUnsigned, c10::kLong)
        .results_like("self")
        .indexes("self", per_element),
    Op("take take.out")
        .also_takes("self", kWideUnsigned, c10::kLong)
        .results_like("self")
        .indexes("self", flat_index)
        .also_takes("index", kI32, c10::kLong),
    Op("scatter.src scatter.src_out scatter_.src").indexes_in_place("self", per_element),
    Op("scatter.value scatter.value_out scatter_.value").indexes_in_place("self", per_element),
    Op("scatter_add scatter_add_").indexes_in_place("self", per_element),
    Op("index_reduce_").indexes_in_place("self", along_dim),
    Op("scatter_.reduce scatter_.value_reduce scatter_reduce_.two")
        .indexes_in_place("self", per_element),
    Op("index.Tensor_out")
        .indexes("self", advanced_index)
        .takes_from_host("indices")
        .host_waits(HostWait::kForMasks),
    Op("put_").indexes_in_place("self", flat_index).also_takes("index", kI32, c10::kLong),
    Op("repeat_interleave.Tensor").host_waits(HostWait::kWithoutOutputSize),
    Op("narrow_copy narrow_copy.out").route(Route::kNotReached),
});

}  // namespace foothill::rules

#pragma once

#include <cstdint>

// From an op's arguments to a kernel's. The table says which serves which op.
namespace foothill::execute::aclnn {

class Launch;

/// What a kernel takes as its second operand.
enum class Other : std::uint8_t { kTensor, kNumber };

bool cast(Launch& call);
bool assign(Launch& call);
bool fill(Launch& call);
bool fill_from_card(Launch& call);
bool zero(Launch& call);
template <Other Kind>
bool add(Launch& call);
template <Other Kind>
bool multiply(Launch& call);
template <Other Kind>
bool divide(Launch& call);
bool silu(Launch& call);
bool gelu(Launch& call);
bool contiguous_gelu(Launch& call);

/// Of two tensors that both have this many dimensions.
template <int Rank>
bool product(Launch& call);
bool matrix_times_vector(Launch& call);
bool add_product(Launch& call);

bool softmax(Launch& call);
bool layer_norm(Launch& call);
bool rms_norm(Launch& call);
bool add_rms_norm(Launch& call);
bool pick_rows(Launch& call);
bool reduce(Launch& call);

}  // namespace foothill::execute::aclnn

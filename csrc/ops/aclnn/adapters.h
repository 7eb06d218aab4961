#pragma once

#include <cstdint>

// From an op's arguments to a kernel's. The table says which serves which op.
namespace foothill::ops::aclnn {

class Call;

/// What a kernel takes as its second operand.
enum class Other : std::uint8_t { kTensor, kNumber };

bool cast(Call& call);
bool assign(Call& call);
bool fill(Call& call);
bool fill_from_card(Call& call);
bool zero(Call& call);
template <Other Kind>
bool add(Call& call);
template <Other Kind>
bool multiply(Call& call);
template <Other Kind>
bool divide(Call& call);
bool silu(Call& call);
bool gelu(Call& call);
bool contiguous_gelu(Call& call);

/// Of two tensors that both have this many dimensions.
template <int Rank>
bool product(Call& call);
bool matrix_times_vector(Call& call);
bool add_product(Call& call);

bool softmax(Call& call);
bool layer_norm(Call& call);
bool rms_norm(Call& call);
bool add_rms_norm(Call& call);
bool pick_rows(Call& call);
bool reduce(Call& call);

}  // namespace foothill::ops::aclnn

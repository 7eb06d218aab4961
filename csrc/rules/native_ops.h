#pragma once

#include <set>
#include <string_view>
#include <vector>

namespace foothill::rules {

/// The overloads of aten that the card has a kernel for, such as "mm" and "add.Tensor".
const std::set<std::string_view>& native_overloads();

/// For the tables, whose rows hold several overloads.
std::vector<std::string_view> words_of(std::string_view text);

}  // namespace foothill::rules

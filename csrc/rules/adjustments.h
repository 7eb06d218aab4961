#pragma once

#include <ATen/core/ivalue.h>

#include <span>
#include <string_view>

/// Where the card gives another result than the CPU, without refusing anything.
namespace foothill::rules {

/// Changes a call's arguments into those that make the CPU compute what the card does.
using Adjustment = void (*)(std::span<c10::IValue> arguments);

/// `gelu` uses the tanh approximation, whatever it is asked for.
void use_tanh(std::span<c10::IValue> arguments);
/// `bmm` broadcasts a batch of one.
void broadcast_batch(std::span<c10::IValue> arguments);
/// A cast to float64 gives float32.
void cast_to_float_for_double(std::span<c10::IValue> arguments);
/// These two ignore a request for channels_last.
void clone_without_channels_last(std::span<c10::IValue> arguments);
void empty_like_without_channels_last(std::span<c10::IValue> arguments);

/// Lists a difference from the CPU in the report, and returns true. Returns false instead if the
/// user has allowed the op here, and so asked for the CPU's behaviour.
bool differs(const char* op, std::string_view how);
/// Lists in the report that the card takes `what`, and the CPU does not.
void note_not_portable(const char* op, std::string_view what);

/// Whether the calling thread's next op gives the card's result where that differs from the CPU's.
bool gives_card_results();

}  // namespace foothill::rules

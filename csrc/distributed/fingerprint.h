#pragma once

#include <c10/core/ScalarType.h>

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace foothill::distributed {

enum class Role : std::uint8_t { kCollective, kSend, kReceive, kReceiveFromAny };

/// The role that other ranks must play for a call to go ahead.
constexpr Role counterpart(Role role) {
  if (role == Role::kCollective) {
    return role;
  }
  return role == Role::kSend ? Role::kReceive : Role::kSend;
}

/// A rank's calls in one channel are matched with its peers' in the order of calling. As in HCCL,
/// tags play no part.
struct Channel {
  Role role = Role::kCollective;
  /// For a send or a receive.
  int peer = -1;

  auto operator<=>(const Channel&) const = default;
};

/// A call's place in its channel, counted from 0.
struct Slot {
  Channel channel;
  std::int64_t number;
};

struct TypedCount {
  c10::ScalarType type;
  std::int64_t count;
  /// For what is sent or received.
  int peer = -1;
};

/// Describes a call, so that the ranks can compare theirs before any data moves. Ranks are numbered
/// within the group.
struct Fingerprint {
  std::string name;
  /// `file:line`
  std::string place;
  /// From `runtime::describe_callers`.
  std::string callers;
  /// Empty unless it reduces.
  std::string reduce_op;
  int root = -1;
  /// The tensors as the caller would name them. They are shown, and not compared.
  std::vector<TypedCount> operands;
  std::vector<TypedCount> reduced;
  std::vector<TypedCount> sent;
  std::vector<TypedCount> received;
  /// In a dry run, what this rank makes of its tensors. See dry_payload.h.
  std::int64_t dry_verdict = 0;
  /// The machine's number in the group, and the card's in the machine. -1 for no card.
  std::int64_t machine = 0;
  std::int64_t card = -1;
  /// The values of a small reduction. See small_reduction.h.
  std::string payload;

  std::string encode() const;
  static Fingerprint decode(std::string_view bytes);
};

}  // namespace foothill::distributed

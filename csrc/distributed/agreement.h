#pragma once

#include <exception>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "distributed/fingerprint.h"

/// Compares the ranks' calls, and writes the error messages about them.
namespace foothill::distributed {

struct Group {
  std::string name;
  /// This process's place in `members`.
  int rank;
  /// The global ranks, which are the ones that reports use.
  std::vector<int> members;
  /// A number that the members on this process's machine share.
  int machine = 0;

  int size() const { return static_cast<int>(members.size()); }
  /// "rank 2", or "ranks 2, 3 and 5", for ranks of the group.
  std::string names(std::span<const int> ranks) const;
  std::string name_of(int member) const { return names({&member, 1}); }
};

/// By rank in the group.
using Fingerprints = std::map<int, Fingerprint>;

/// The report, if the calls do not fit together. Every rank comes to the same one.
std::optional<std::string> disagreement(const Group& group, Slot slot, const Fingerprints& calls);

/// HCCL's error, if two of the ranks use one card.
std::optional<std::string> shared_card(const Group& group, const Fingerprints& calls);

/// "collective 3 of group 0", and the like.
std::string describe(const Group& group, Slot slot);

/// A line for each rank: its call, or a remark on why it has none.
std::string table(const Group& group, const Fingerprints& calls,
                  const std::map<int, std::string>& remarks = {});

/// Without PyTorch's backtrace.
const char* message_of(const std::exception& error);

}  // namespace foothill::distributed

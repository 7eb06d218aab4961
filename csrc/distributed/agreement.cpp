#include "distributed/agreement.h"

#include <c10/util/Exception.h>
#include <c10/util/StringUtil.h>

#include <algorithm>
#include <array>
#include <iterator>

namespace foothill::distributed {
namespace {

std::string dtype_name(c10::ScalarType type) {
  return std::string(c10::getDtypeNames(type).first);
}

/// "4 x float32", or "4 + 2 x float32 + 1 x int64" for several tensors.
std::string counts_text(std::span<const TypedCount> counts) {
  constexpr std::size_t kMostShown = 8;
  const std::size_t shown = std::min(counts.size(), kMostShown);
  std::string text;
  for (std::size_t i = 0; i < shown; ++i) {
    text += c10::str(i == 0 ? "" : " + ", counts[i].count);
    if (i + 1 == shown || counts[i + 1].type != counts[i].type) {
      text += " x " + dtype_name(counts[i].type);
    }
  }
  return shown == counts.size() ? text : c10::str(text, " + ", counts.size() - shown, " more");
}

bool same_counts(std::span<const TypedCount> first, std::span<const TypedCount> second) {
  return std::ranges::equal(first, second, {}, &TypedCount::count, &TypedCount::count);
}

/// An empty tensor's dtype does not matter.
bool same_types(std::span<const TypedCount> first, std::span<const TypedCount> second) {
  const auto same = [](const TypedCount& a, const TypedCount& b) {
    return a.type == b.type || a.count == 0 || b.count == 0;
  };
  return first.size() != second.size() || std::ranges::equal(first, second, same);
}

const char* what_differs(std::span<const TypedCount> first, std::span<const TypedCount> second) {
  if (!same_types(first, second)) {
    return "the dtype";
  }
  return same_counts(first, second) ? nullptr : "the element count";
}

const char* what_differs(const Fingerprint& first, const Fingerprint& second) {
  if (first.name != second.name) {
    return "the collective";
  }
  if (first.root != second.root) {
    return "the root";
  }
  if (first.reduce_op != second.reduce_op) {
    return "the reduce op";
  }
  return what_differs(first.reduced, second.reduced);
}

std::vector<TypedCount> with_peer(std::span<const TypedCount> counts, int peer) {
  std::vector<TypedCount> found;
  std::ranges::copy_if(counts, std::back_inserter(found),
                       [peer](const TypedCount& typed_count) { return typed_count.peer == peer; });
  return found;
}

std::string counts_or_nothing(std::span<const TypedCount> counts) {
  return counts.empty() ? "nothing" : counts_text(counts);
}

}  // namespace

std::string Group::names(std::span<const int> ranks) const {
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    const char* separator = i + 1 == ranks.size() ? " and " : ", ";
    text += c10::str(i == 0 ? "" : separator, members.at(ranks[i]));
  }
  return text;
}

std::optional<std::string> disagreement(const Group& group, Slot slot, const Fingerprints& calls) {
  const auto report = [&](const char* what, const std::string& detail) {
    return c10::str("foothill: ranks disagree on ", what, " in ", describe(group, slot), '\n',
                    table(group, calls), detail, "No tensor was changed.");
  };
  if (slot.channel.role == Role::kCollective) {
    for (const auto& [rank, call] : calls) {
      if (const char* what = what_differs(calls.begin()->second, call)) {
        return report(what, "");
      }
    }
  }
  for (const auto& [from, sender] : calls) {
    for (const auto& [to, receiver] : calls) {
      const std::vector<TypedCount> sent = with_peer(sender.sent, to);
      const std::vector<TypedCount> expected = with_peer(receiver.received, from);
      if (const char* what = what_differs(sent, expected)) {
        return report(what, c10::str("Rank ", group.members[from], " sends ",
                                     counts_or_nothing(sent), " to ", group.name_of(to),
                                     ", which expects ", counts_or_nothing(expected), ". "));
      }
    }
  }
  return std::nullopt;
}

// Source: pytorch/pytorch#192757.
std::optional<std::string> shared_card(const Group& group, const Fingerprints& calls) {
  std::map<std::pair<std::int64_t, std::int64_t>, int> users;
  for (const auto& [rank, call] : calls) {
    const auto [first, is_new] = users.emplace(std::pair(call.machine, call.card), rank);
    if (!is_new && call.card >= 0) {
      return c10::str("Communication_Error_Ranktable_Detect(EI0015): Rank",
                      group.members[first->second], " has the same physical device ID", call.card,
                      " as the rank", group.members[rank],
                      "\nGive each rank a card of its own, with torch.npu.set_device(local_rank).");
    }
  }
  return std::nullopt;
}

std::string describe(const Group& group, Slot slot) {
  const auto [role, peer] = slot.channel;
  std::string text =
      c10::str(role == Role::kCollective ? "collective " : "message ", slot.number + 1);
  if (role == Role::kReceiveFromAny) {
    text += " from any rank to " + group.name_of(group.rank);
  } else if (role != Role::kCollective) {
    text += c10::str(" from ", group.name_of(role == Role::kSend ? group.rank : peer), " to ",
                     group.name_of(role == Role::kSend ? peer : group.rank));
  }
  return c10::str(text, " of hccl group ", group.name);
}

std::string table(const Group& group, const Fingerprints& calls,
                  const std::map<int, std::string>& remarks) {
  using Cells = std::array<std::string, 4>;
  std::map<int, Cells> rows;
  std::array<std::size_t, std::tuple_size_v<Cells>> widths{};
  for (const auto& [rank, call] : calls) {
    const Cells& cells =
        rows[rank] = {call.name, counts_text(call.operands), call.reduce_op,
                      call.root < 0 ? "" : c10::str("root ", group.members.at(call.root))};
    for (std::size_t i = 0; i < cells.size(); ++i) {
      widths[i] = std::max(widths[i], cells[i].size());
    }
  }
  std::map<int, std::string> lines = remarks;
  for (auto& [rank, cells] : rows) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
      cells[i].resize(widths[i] == 0 ? 0 : widths[i] + 2, ' ');
      lines[rank] += cells[i];
    }
    lines[rank] += calls.at(rank).place + calls.at(rank).callers;
  }
  const std::size_t label_width = c10::str("rank ", std::ranges::max(group.members)).size();
  std::string text;
  for (const auto& [rank, line] : lines) {
    std::string label = group.name_of(rank);
    label.resize(label_width, ' ');
    text += c10::str("  ", label, "  ", line, '\n');
  }
  return text;
}

const char* message_of(const std::exception& error) {
  const auto* const from_torch = dynamic_cast<const c10::Error*>(&error);
  return from_torch != nullptr ? from_torch->what_without_backtrace() : error.what();
}

}  // namespace foothill::distributed

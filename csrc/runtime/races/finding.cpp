#include "runtime/races/finding.h"

#include <algorithm>
#include <filesystem>
#include <string_view>

namespace foothill::runtime::races {
namespace {

/// The device is named only where it is not obvious.
std::string name(c10::Stream stream, const Finding& finding) {
  const bool one_device = finding.earlier.stream.device() == finding.later.stream.device();
  return c10::str("stream ", stream.id(), one_device ? "" : " of " + stream.device().str());
}

std::string padded(std::string text, const std::string& other) {
  text.resize(std::max(text.size(), other.size()), ' ');
  return text;
}

std::string row(const Party& party, const Party& other, const Finding& finding) {
  return c10::str("  ", party.write ? "write" : "read ", "  ", padded(party.op, other.op), "  ",
                  padded(name(party.stream, finding), name(other.stream, finding)), "  ",
                  where(party.site), '\n');
}

std::string wait_call(const Finding& finding) {
  const std::string before =
      c10::str("Before the ", finding.earlier.write && finding.later.write ? "second " : "",
               finding.later.write ? "write" : "read", ", call ");
  // A program has no handle on a collective's stream.
  if (std::string_view(finding.earlier.op).starts_with("hccl::")) {
    return c10::str(before, "wait() on what ", finding.earlier.op, " returned.");
  }
  return c10::str(before, '<', name(finding.later.stream, finding), ">.wait_stream(<",
                  name(finding.earlier.stream, finding), ">).");
}

std::string advice(const Finding& finding) {
  if (finding.kind == Finding::Kind::kRace) {
    return "Nothing orders them. " + wait_call(finding);
  }
  const std::string cause =
      c10::str("The first op used a tensor allocated at ", where(finding.allocated_before),
               ", which was freed and its memory reused\nwhile that op may still be running. ");
  if (finding.earlier.stream == finding.owner) {
    return cause + wait_call(finding);
  }
  return c10::str(cause, "Before that tensor is freed, call its record_stream(<",
                  name(finding.earlier.stream, finding), ">).");
}

}  // namespace

std::string where(Site site) {
  auto [file, line] = interpreter().locate(site);
  if (file.empty()) {
    return "an unknown line";
  }
  std::error_code ignored;
  const std::string here = std::filesystem::current_path(ignored).string() + '/';
  if (here.size() > 1 && file.starts_with(here)) {
    file.erase(0, here.size());
  }
  return c10::str(file, ':', line);
}

std::string describe(const Finding& finding) {
  const std::string headline = c10::str(
      "foothill: data race on ", finding.owner ? finding.owner->device().str() : "pinned memory",
      ", bytes ", finding.bytes.begin, "..", finding.bytes.end, " of a block allocated at ",
      where(finding.allocated), '\n');
  if (finding.kind == Finding::Kind::kChangedSource) {
    return c10::str(headline, row(finding.earlier, finding.earlier, finding),
                    "  write  by the host, between that line and ", where(finding.later.site),
                    "\nThe upload may not have read its source yet. Before changing it, call <",
                    name(finding.earlier.stream, finding), ">.synchronize().");
  }
  return headline + row(finding.earlier, finding.later, finding) +
         row(finding.later, finding.earlier, finding) + advice(finding);
}

}  // namespace foothill::runtime::races

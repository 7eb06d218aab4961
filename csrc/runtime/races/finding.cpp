#include "runtime/races/finding.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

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

const char* verb(const Party& party) {
  if (!party.write) {
    return "access";
  }
  return *party.write ? "write" : "read";
}

/// A line for each access, in aligned columns.
std::string rows(const Finding& finding, const std::string& later_actor,
                 const std::string& later_place) {
  const auto& [earlier, later] = std::tie(finding.earlier, finding.later);
  const std::string earlier_actor = name(earlier.stream, finding);
  return c10::str("  ", padded(verb(earlier), verb(later)), "  ", padded(earlier.op, later.op),
                  "  ", padded(earlier_actor, later_actor), "  ", where(earlier.site),
                  describe_callers(earlier.site, "    "), "\n  ",
                  padded(verb(later), verb(earlier)), "  ", padded(later.op, earlier.op), "  ",
                  padded(later_actor, earlier_actor), "  ", later_place,
                  describe_callers(later.site, "    "), '\n');
}

std::string wait_call(const Finding& finding) {
  const bool second = finding.earlier.write == finding.later.write;
  const std::string before =
      c10::str("Before the ", second ? "second " : "", verb(finding.later), ", call ");
  if (finding.earlier.unwaited) {
    const bool elsewhere = finding.later.stream != finding.earlier.stream;
    return c10::str(before, "wait() on what ", finding.earlier.op, " returned",
                    elsewhere ? ", with " + name(finding.later.stream, finding) + " current" : "",
                    '.');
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
  if (finding.earlier.unwaited || finding.earlier.stream == finding.owner) {
    return cause + wait_call(finding);
  }
  return c10::str(cause, "Before that tensor is freed, call its record_stream(<",
                  name(finding.earlier.stream, finding), ">).");
}

/// For an access of the host that was noticed only later.
std::string interval(const Finding& finding) {
  const Site end = finding.later.site;
  return "between that line and " + (end == Site::kUnknown ? "the program's end" : where(end));
}

}  // namespace

const char* lasting_name(const std::string& op) {
  static auto& names = immortal<std::set<std::string>>();
  const Lock lock;
  return names.insert(op).first->c_str();
}

std::string describe(const Finding& finding) {
  const std::string headline = c10::str(
      "foothill: data race on ", finding.owner ? finding.owner->device().str() : "pinned memory",
      ", bytes ", finding.bytes.begin, "..", finding.bytes.end, " of a block allocated at ",
      where(finding.allocated), '\n');
  const std::string stream = name(finding.earlier.stream, finding);
  switch (finding.kind) {
    case Finding::Kind::kChangedSource:
      return c10::str(headline, "  read   ", finding.earlier.op, "  ", stream, "  ",
                      where(finding.earlier.site), "\n  write  by the host, ", interval(finding),
                      "\nThe upload may not have read its source yet. Before changing it, call <",
                      stream, ">.synchronize().");
    case Finding::Kind::kEarlyAccess:
    case Finding::Kind::kEarlyAccessWithoutLine:
      return c10::str(headline,
                      rows(finding, "the host",
                           finding.kind == Finding::Kind::kEarlyAccess ? where(finding.later.site)
                                                                       : interval(finding)),
                      "The download may not have arrived yet. Before the host's ",
                      verb(finding.later), ", call <", stream, ">.synchronize().");
    default:
      return headline +
             rows(finding, name(finding.later.stream, finding), where(finding.later.site)) +
             advice(finding);
  }
}

}  // namespace foothill::runtime::races

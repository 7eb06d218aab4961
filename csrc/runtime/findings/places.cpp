#include "runtime/findings/places.h"

#include <c10/util/StringUtil.h>

#include <filesystem>

namespace foothill::runtime {
namespace {

std::string from_working_directory(SourceLine source) {
  std::error_code ignored;
  const std::string here = std::filesystem::current_path(ignored).string() + '/';
  if (here.size() > 1 && source.file.starts_with(here)) {
    source.file.erase(0, here.size());
  }
  return c10::str(source.file, ':', source.line);
}

/// An installed file is named from its package on, so that a stack fits a line or two.
std::string short_place(SourceLine source) {
  constexpr std::string_view kFolder = "-packages/";
  if (const std::size_t found = source.file.rfind(kFolder); found != std::string::npos) {
    source.file.erase(0, found + kFolder.size());
  }
  return from_working_directory(std::move(source));
}

}  // namespace

std::string where(Site site) {
  const SourceLine source = interpreter().locate(site);
  return source.file.empty() ? "an unknown line" : from_working_directory(source);
}

std::string describe_callers(Site site, std::string_view indent) {
  const auto [lines, forward] = interpreter().callers(site);
  std::string text;
  for (const SourceLine& line : lines) {
    text += (text.empty() ? c10::str('\n', indent, "called from ") : ", from ") + short_place(line);
  }
  if (!forward.file.empty()) {
    text += c10::str('\n', indent, "in the backward of ", short_place(forward));
  }
  return text;
}

}  // namespace foothill::runtime

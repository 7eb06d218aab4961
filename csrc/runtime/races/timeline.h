#pragma once

#include <c10/core/Stream.h>

#include <algorithm>
#include <vector>

#include "check/checker.h"

namespace foothill::runtime::races {

/// A checker, and the streams that its indices stand for. The process has one, and so has each
/// capture.
struct Timeline {
  check::Checker checker;
  std::vector<c10::Stream> streams;

  check::StreamIndex index(c10::Stream stream) {
    const auto found = std::ranges::find(streams, stream);
    if (found != streams.end()) {
      return found - streams.begin();
    }
    streams.push_back(stream);
    return checker.add_stream();
  }
};

}  // namespace foothill::runtime::races

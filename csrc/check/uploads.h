#pragma once

#include <map>
#include <utility>
#include <vector>

#include "check/downloads.h"
#include "check/range_index.h"
#include "check/transfer.h"

namespace foothill::check {

/// The uploads that the host has not waited for. Each keeps a digest of its source, which shows
/// later whether the host changed it too early. Not thread safe.
class Uploads {
 public:
  /// An upload's source may be the target of one of `downloads`.
  explicit Uploads(const Downloads& downloads) : downloads_(downloads) {}

  /// Replaces an earlier upload of the same bytes on the same stream, which ends before it.
  void add(const Transfer& upload);
  /// Ends the uploads from `block`, which is being freed.
  void remove(Range block);
  /// Ends the uploads that `done` covers.
  void complete(const Clock& done);

  /// Call these two around a download to `bytes`, so that the host is not blamed for its change.
  void before_download(Range bytes);
  void after_download(Range bytes);

  /// The uploads whose source has been found changed since the last call, one for each line.
  std::vector<Transfer> take_changed();

 private:
  struct Upload {
    Transfer transfer;
    std::size_t digest;
  };
  using Key = std::pair<Range, StreamIndex>;

  std::size_t digest(Range bytes) const;
  void verify(const Upload& upload, std::size_t current);
  void end(const Key& key, std::size_t current);

  const Downloads& downloads_;
  std::map<Key, Upload> pending_;
  RangeIndex<StreamIndex> index_;
  CompletionOrder order_;
  std::vector<Transfer> changed_;
};

}  // namespace foothill::check

#include "check/uploads.h"

#include <algorithm>
#include <functional>
#include <span>
#include <string_view>

namespace foothill::check {

void Uploads::add(const Transfer& upload) {
  const Key key(upload.bytes, upload.stream);
  const std::size_t current = digest(upload.bytes);
  if (pending_.contains(key)) {
    end(key, current);
  }
  pending_.emplace(key, Upload{.transfer = upload, .digest = current});
  index_.insert(upload.bytes, upload.stream);
  order_.insert(upload, upload.bytes);
}

void Uploads::remove(Range block) {
  for (const Key& key : index_.overlapping(block)) {
    end(key, digest(key.first));
  }
}

void Uploads::complete(const Clock& done) {
  for (const CompletionOrder::Entry& entry : order_.covered_by(done)) {
    end({entry.bytes, entry.stream}, digest(entry.bytes));
  }
}

void Uploads::before_download(Range bytes) {
  index_.for_each_in(bytes, [this](Range source, StreamIndex stream) {
    verify(pending_.at({source, stream}), digest(source));
  });
}

void Uploads::after_download(Range bytes) {
  index_.for_each_in(bytes, [this](Range source, StreamIndex stream) {
    pending_.at({source, stream}).digest = digest(source);
  });
}

std::vector<Transfer> Uploads::take_changed() {
  return std::exchange(changed_, {});
}

std::size_t Uploads::digest(Range bytes) const {
  const auto view = downloads_.device_view(bytes);
  const std::span<const std::byte> content = view ? std::span(*view) : bytes.memory();
  return std::hash<std::string_view>{}(
      {reinterpret_cast<const char*>(content.data()), content.size()});
}

void Uploads::verify(const Upload& upload, std::size_t current) {
  // Once per line, or a loop that never synchronises would fill the memory with one fault.
  const auto site = [](const Transfer& transfer) { return transfer.record.site; };
  if (upload.digest != current &&
      std::ranges::find(changed_, site(upload.transfer), site) == changed_.end()) {
    changed_.push_back(upload.transfer);
  }
}

void Uploads::end(const Key& key, std::size_t current) {
  const Upload upload = pending_.extract(key).mapped();
  verify(upload, current);
  index_.erase(key.first, key.second);
  order_.erase(upload.transfer, key.first);
}

}  // namespace foothill::check

#include "check/transfers.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <span>
#include <string_view>
#include <utility>

namespace foothill::check {
namespace {

std::span<std::byte> memory(Range bytes) {
  return {std::bit_cast<std::byte*>(bytes.begin), std::bit_cast<std::byte*>(bytes.end)};
}

/// The entries that overlap `bytes`, oldest first.
auto overlapping(auto& index, Range bytes) {
  std::vector<decltype(&index.entries.begin()->second)> found;
  for (auto entry = index.entries.lower_bound({bytes.begin - index.longest, 0, 0});
       entry != index.entries.end() && entry->second.transfer.bytes.begin < bytes.end; ++entry) {
    if (entry->second.transfer.bytes.overlaps(bytes)) {
      found.push_back(&entry->second);
    }
  }
  std::ranges::sort(found, {}, [](const auto* value) { return value->transfer.record.tick; });
  return found;
}

auto key(const Transfer& transfer) {
  return std::tuple(transfer.bytes.begin, transfer.bytes.end, transfer.stream);
}

/// Replaces an earlier transfer of the same bytes on the same stream, which ends before it.
void insert(auto& index, auto value) {
  const Transfer transfer = value.transfer;
  index.longest = std::max(index.longest, transfer.bytes.end - transfer.bytes.begin);
  index.entries.insert_or_assign(key(transfer), std::move(value));
}

/// Removes the entries that `done` covers, and returns them oldest first.
template <typename Key, typename Value>
std::vector<Value> take_done(std::map<Key, Value>& entries, const Clock& done) {
  std::vector<Value> taken;
  for (auto entry = entries.begin(); entry != entries.end();) {
    const Transfer& transfer = entry->second.transfer;
    if (transfer.record.tick <= done[transfer.stream]) {
      taken.push_back(std::move(entries.extract(entry++).mapped()));
    } else {
      ++entry;
    }
  }
  std::ranges::sort(taken, {}, [](const Value& value) { return value.transfer.record.tick; });
  return taken;
}

/// Copies the bytes that two ranges share.
void overlay(std::span<std::byte> to, Range to_range, std::span<const std::byte> from,
             Range from_range) {
  const Address begin = std::max(to_range.begin, from_range.begin);
  const Address end = std::min(to_range.end, from_range.end);
  std::ranges::copy(from.subspan(begin - from_range.begin, end - begin),
                    to.subspan(begin - to_range.begin).begin());
}

void hide(const auto& download) {
  const std::span<std::byte> visible = memory(download.transfer.bytes);
  if (download.poison.negate) {
    std::ranges::transform(download.truth, visible.begin(), [](std::byte value) {
      return value == std::byte{0} ? std::byte{1} : std::byte{0};
    });
  } else {
    std::ranges::fill(visible, std::byte{download.poison.byte});
  }
}

}  // namespace

void Transfers::before_download(Range bytes) {
  for (Upload* upload : overlapping(uploads_, bytes)) {
    verify(*upload);
  }
}

void Transfers::after_download(const Transfer& download, std::optional<Poison> poison) {
  const std::span<const std::byte> arrived = memory(download.bytes);
  // So that an earlier download, whenever it is delivered, never undoes this one.
  for (Download* earlier : overlapping(downloads_, download.bytes)) {
    overlay(earlier->truth, earlier->transfer.bytes, arrived, download.bytes);
  }
  if (poison) {
    Download pending{
        .transfer = download, .poison = *poison, .truth = {arrived.begin(), arrived.end()}};
    hide(pending);
    insert(downloads_, std::move(pending));
  }
  for (Upload* upload : overlapping(uploads_, download.bytes)) {
    upload->digest = digest(upload->transfer.bytes);
  }
}

void Transfers::after_upload(const Transfer& upload) {
  const std::size_t current = digest(upload.bytes);
  const auto earlier = uploads_.entries.find(key(upload));
  if (earlier != uploads_.entries.end() && earlier->second.digest != current) {
    note_changed(earlier->second.transfer);
  }
  insert(uploads_, Upload{.transfer = upload, .digest = current});
}

std::optional<std::vector<std::byte>> Transfers::device_view(Range bytes) const {
  const auto pending = overlapping(downloads_, bytes);
  if (pending.empty()) {
    return std::nullopt;
  }
  std::vector<std::byte> view(memory(bytes).begin(), memory(bytes).end());
  for (const Download* download : pending) {
    overlay(view, bytes, download->truth, download->transfer.bytes);
  }
  return view;
}

std::vector<Transfer> Transfers::settle(const Clock& done) {
  for (Upload& upload : take_done(uploads_.entries, done)) {
    verify(upload);
  }
  const std::vector<Download> delivered = take_done(downloads_.entries, done);
  for (const Download& download : delivered) {
    std::ranges::copy(download.truth, memory(download.transfer.bytes).begin());
  }
  for (const Download& download : delivered) {
    for (const Download* still_pending : overlapping(downloads_, download.transfer.bytes)) {
      hide(*still_pending);
    }
  }
  return std::exchange(changed_, {});
}

std::size_t Transfers::digest(Range bytes) const {
  const auto view = device_view(bytes);
  const std::span<const std::byte> content = view ? std::span(*view) : memory(bytes);
  return std::hash<std::string_view>{}(
      {reinterpret_cast<const char*>(content.data()), content.size()});
}

void Transfers::verify(Upload& upload) {
  const std::size_t current = digest(upload.transfer.bytes);
  if (std::exchange(upload.digest, current) != current) {
    note_changed(upload.transfer);
  }
}

void Transfers::note_changed(const Transfer& upload) {
  // Once per line, or a loop that never synchronises would fill the memory with one fault.
  const auto site = [](const Transfer& transfer) { return transfer.record.site; };
  if (std::ranges::find(changed_, site(upload), site) == changed_.end()) {
    changed_.push_back(upload);
  }
}

}  // namespace foothill::check

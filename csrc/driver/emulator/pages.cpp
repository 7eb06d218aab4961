#include "driver/emulator/pages.h"

#include <sys/mman.h>

#include <memory>

namespace foothill::driver {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

void* map(std::size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return data == MAP_FAILED ? nullptr : data;
}

}  // namespace

void* map_pages(std::size_t bytes, [[maybe_unused]] bool wants_huge_pages) {
  if (bytes % kHugePage != 0) {
    return map(bytes);
  }
  // Huge pages need an aligned range: map one too many, and cut off both ends.
  std::size_t space = bytes + kHugePage;
  void* const start = map(space);
  if (start == nullptr) {
    return nullptr;
  }
  void* data = start;
  std::align(kHugePage, bytes, data, space);
  if (data != start) {
    munmap(start, bytes + kHugePage - space);
  }
  munmap(static_cast<char*>(data) + bytes, space - bytes);
#ifdef MADV_HUGEPAGE
  madvise(data, bytes, wants_huge_pages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
  return data;
}

void unmap_pages(void* data, std::size_t bytes) noexcept {
  munmap(data, bytes);
}

void discard_pages(void* data, std::size_t bytes) noexcept {
  madvise(data, bytes, MADV_DONTNEED);
}

}  // namespace foothill::driver

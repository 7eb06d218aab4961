#pragma once

#include <cstddef>

namespace foothill::driver {

/// Reserves address space that costs no host memory until it is touched. Null on failure.
void* map_pages(std::size_t bytes, bool wants_huge_pages);
void unmap_pages(void* data, std::size_t bytes) noexcept;
/// Gives the host its memory back and keeps the addresses.
void discard_pages(void* data, std::size_t bytes) noexcept;

}  // namespace foothill::driver

#pragma once

#include <cstddef>

namespace foothill::driver {

/// What a driver also is if it can set addresses aside, and put memory behind them piece by piece.
/// `expandable_segments` needs that, and has no effect with any other driver.
class AddressSpace {
 public:
  AddressSpace() = default;
  AddressSpace(const AddressSpace&) = delete;
  AddressSpace& operator=(const AddressSpace&) = delete;
  virtual ~AddressSpace() = default;

  /// Takes none of a card's memory. Null if there are not so many addresses.
  virtual void* reserve_addresses(std::size_t bytes) = 0;
  virtual void release_addresses(void* data, std::size_t bytes) noexcept = 0;

  /// Takes the card's memory for so many reserved addresses. False when the card is full.
  virtual bool commit(int device, std::size_t bytes) = 0;
  virtual void decommit(int device, void* data, std::size_t bytes) noexcept = 0;
};

}  // namespace foothill::driver

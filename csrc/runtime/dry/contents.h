#pragma once

#include <c10/core/Storage.h>

#include <cstddef>

/// Which storages hold computed values. See Note [The dry run].
namespace foothill::runtime::dry {

struct Contents {
  /// Some of the bytes were not computed, or follow from bytes that were not.
  bool stand_in = false;
  /// They are integers that follow from a made-up choice, as a router's of its experts. Shapes
  /// depend on such values, so they are computed on even when they are large.
  bool choices = false;

  Contents& operator|=(Contents other) {
    stand_in |= other.stand_in;
    choices |= other.choices;
    return *this;
  }
};

// A block of device memory is known by its address, as in a graph. These take no lock but their
// own, so a collective's thread may call them.

Contents contents_of(const void* block);
void set_contents(const void* block, Contents contents);

/// For a storage of the host's.
bool holds_stand_ins(const c10::Storage& host);
void set_holds_stand_ins(const c10::Storage& host, bool holds);
/// Whether any storage of the host's ever has.
bool has_reached_the_host() noexcept;

/// Makes the bytes read as zeros, and gives the host back the whole pages among them.
void blank(void* data, std::size_t bytes);

}  // namespace foothill::runtime::dry

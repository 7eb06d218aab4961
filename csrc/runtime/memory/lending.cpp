#include "runtime/memory/lending.h"

#include <c10/core/CPUAllocator.h>

#include <cstdlib>
#include <string_view>
#include <utility>

#include "runtime/base/immortal.h"
#include "runtime/dry/mode.h"
#include "runtime/memory/allocator.h"

namespace foothill::runtime {
namespace {

thread_local std::optional<c10::Stream> lender;
c10::Allocator* original = nullptr;

/// `raw_deallocate` brings every pointer here, whoever allocated it.
void delete_any(void* data) {
  if (!release(data)) {
    original->raw_deallocate(data);
  }
}

/// A temporary can push a result into another block than a card would choose, and so move the peaks
/// a little. Where that matters more than a copy of each result, nothing is lent.
bool places_exactly() {
  static const bool is_asked_for = [] {
    const char* const value = std::getenv("FOOTHILL_EXACT_PLACEMENT");
    return value != nullptr && std::string_view(value) == "1";
  }();
  return is_asked_for || dry::is_on();
}

class LendingAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    const std::optional<c10::Stream> stream = lender;
    if (!stream) {
      return original->allocate(bytes);
    }
    if (void* data = places_exactly() ? nullptr : lend(bytes, *stream)) {
      return {data, data, delete_any, c10::Device(c10::kCPU)};
    }
    try {
      return original->allocate(bytes);
    } catch (const c10::Error&) {
      // If the card has no room either, the program should hear that, and not of the host.
      runtime::allocate(bytes, *stream);
      throw;
    }
  }

  c10::DeleterFnPtr raw_deleter() const override { return delete_any; }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

Lending::Lending(std::optional<c10::Stream> stream) : outer_(std::exchange(lender, stream)) {}

Lending::~Lending() {
  lender = outer_;
}

void install_lending_allocator() {
  original = c10::GetCPUAllocator();
  c10::SetCPUAllocator(&immortal<LendingAllocator>());
}

}  // namespace foothill::runtime

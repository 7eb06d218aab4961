#include "runtime/dry/mode.h"

#include <c10/util/Exception.h>

namespace foothill::runtime::dry {
namespace {

std::atomic<bool> goes_past_full = false;
std::atomic<bool (*)()> error_filter = nullptr;

}  // namespace

void configure(std::size_t threshold, bool passes_a_full_card) noexcept {
  detail::threshold = threshold;
  goes_past_full = passes_a_full_card;
}

bool passes_a_full_card() noexcept {
  return goes_past_full;
}

bool attempt(c10::function_ref<void()> work) {
  try {
    work();
    return true;
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const std::exception&) {
    if (const auto forget = error_filter.load(); forget != nullptr && !forget()) {
      throw;
    }
    return false;
  }
}

void set_error_filter(bool (*forget)()) {
  error_filter = forget;
}

}  // namespace foothill::runtime::dry

#include "runtime/findings/hazards.h"

#include <c10/util/StringUtil.h>
#include <unistd.h>

#include <atomic>
#include <set>

#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/journal.h"
#include "runtime/findings/limits.h"
#include "runtime/findings/places.h"

namespace foothill::runtime::hazards {
namespace {

std::atomic<int> card_of_main_thread = 0;
/// Whether the thread has chosen a card, or has been reported for not doing so.
thread_local bool thread_is_settled = false;

bool note(const char* op, const std::string& text, Site site) {
  if (!limits::enforced() || is_allowed(op, site)) {
    return false;
  }
  journal::note(journal::Kind::kHazard, op, text, site);
  return true;
}

}  // namespace

void warn(const char* op, const std::string& text, Site site) {
  static auto& warned = immortal<std::set<Site>>();
  const auto is_first = [site] {
    const Lock lock;
    return warned.insert(site).second;
  };
  if (note(op, text, site) && is_first()) {
    interpreter().warn_of_limit(
        c10::str("foothill: ", op, " at ", where(site), ": ", text, describe_callers(site)));
  }
}

void note_choice_of_card(c10::DeviceIndex device) noexcept {
  thread_is_settled = true;
  if (::gettid() == ::getpid()) {
    card_of_main_thread = static_cast<unsigned char>(device);
  }
}

// Source: vllm-project/vllm-ascend#8041.
void note_use_of_current_card(const char* op) {
  const int chosen = card_of_main_thread.load(std::memory_order_relaxed);
  if (chosen == 0 || thread_is_settled || current_device() != 0) [[likely]] {
    return;
  }
  thread_is_settled = true;
  note(op,
       c10::str("This thread is on npu:0, as every new thread is, but the process chose npu:",
                chosen, ". It opens a context on npu:0, which takes memory there. Call ",
                "torch.npu.set_device first in the thread."),
       interpreter().current_site());
}

}  // namespace foothill::runtime::hazards

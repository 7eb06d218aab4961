#include "check/page_guard.h"

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>
#include <mutex>
#include <tuple>
#include <utility>

namespace foothill::check {
namespace {

/// A guard can cut a mapping into three, and Linux allows a process 65,530 by default.
constexpr std::size_t kMostGuards = 4096;
/// A fault opens one of this many parts of a guard. The threads of a parallel loop then fault
/// separately, and so the one that has the Python stack is among them.
constexpr std::int64_t kPartsOfAGuard = 16;

std::int64_t page_size() {
  static const std::int64_t size = ::sysconf(_SC_PAGESIZE);
  return size;
}

Address round_down_to_page(Address address) {
  return address - (address % page_size());
}

bool protect(Range pages, int protection) {
  return ::mprotect(std::bit_cast<void*>(pages.begin), pages.end - pages.begin, protection) == 0;
}

bool open_pages(Range pages) {
  return protect(pages, PROT_READ | PROT_WRITE);
}

struct GuardedPages {
  Range pages;
  PageGuard::OnAccess on_access;
};

/// Nobody touches guarded pages while holding `mutex`, so the signal handler can take it.
struct Guards {
  std::mutex mutex;
  std::map<Address, GuardedPages> by_end;
  struct sigaction replaced{};
  /// How many guards have been destroyed.
  std::uint64_t destroyed = 0;
  /// The last fault outside all guards: its thread, its address, and `destroyed` at that time.
  std::tuple<pthread_t, Address, std::uint64_t> last_retried;
};

Guards& guards() {
  // Never destroyed, since tensors outlive the static destructors.
  static Guards& instance = []() -> Guards& {
    // Another thread may be in the signal handler, which changes nothing that the child needs.
    ::pthread_atfork(nullptr, nullptr, [] { std::construct_at(&guards().mutex); });
    return *std::make_unique<Guards>().release();
  }();
  return instance;
}

std::optional<bool> is_write([[maybe_unused]] const void* context) {
#ifdef __x86_64__
  constexpr std::uint64_t kWriteBit = 2;
  const std::uint64_t error = static_cast<const ucontext_t*>(context)->uc_mcontext.gregs[REG_ERR];
  return (error & kWriteBit) != 0;
#else
  return std::nullopt;
#endif
}

bool open_part(Range pages, Address address) {
  const std::int64_t part = round_up_to_page((pages.end - pages.begin) / kPartsOfAGuard);
  const Address begin = address - ((address - pages.begin) % part);
  return open_pages({.begin = begin, .end = std::min(begin + part, pages.end)}) ||
         open_pages(pages);
}

/// Whether the access should be tried again.
bool handle_denied_access(Address address, const void* context) {
  Guards& all = guards();
  std::unique_lock lock(all.mutex);
  const auto found = all.by_end.upper_bound(address);
  if (found == all.by_end.end() || address < found->second.pages.begin) {
    // Another thread may have destroyed the guard since the fault. If not, it will come again.
    const std::tuple fault(::pthread_self(), address, all.destroyed);
    return std::exchange(all.last_retried, fault) != fault;
  }
  if (!open_part(found->second.pages, address)) {
    return false;
  }
  const PageGuard::OnAccess on_access = found->second.on_access;
  lock.unlock();
  on_access(address, is_write(context));
  return true;
}

/// The caller holds the mutex, unless it is crashing. The default action takes the place of the
/// replaced one, since faulthandler passes its signals on too, and the two could go round for ever.
void restore_replaced_handler() {
  const struct sigaction replaced = std::exchange(guards().replaced, {});
  ::sigaction(SIGSEGV, &replaced, nullptr);
}

void on_segv(int signal, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  if (info->si_code != SEGV_ACCERR ||
      !handle_denied_access(std::bit_cast<Address>(info->si_addr), context)) {
    restore_replaced_handler();
    // A fault repeats itself when this returns. A signal from `kill` or `raise` does not.
    if (info->si_code <= 0) {
      ::raise(signal);
    }
  }
  errno = saved_errno;
}

bool handler_is_installed() {
  struct sigaction current{};
  ::sigaction(SIGSEGV, nullptr, &current);
  return current.sa_sigaction == on_segv;
}

/// The caller holds the mutex.
void install_handler() {
  if (!handler_is_installed()) {
    struct sigaction action{};
    action.sa_sigaction = on_segv;
    // On the alternate stack, so that a stack overflow still reaches the replaced handler.
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    ::sigaction(SIGSEGV, &action, &guards().replaced);
  }
}

}  // namespace

Address round_up_to_page(Address end) {
  return round_down_to_page(end + page_size() - 1);
}

Range whole_pages_in(Range bytes) {
  const Address begin = round_up_to_page(bytes.begin);
  return {.begin = begin, .end = std::max(begin, round_down_to_page(bytes.end))};
}

std::unique_ptr<PageGuard> PageGuard::create(Range pages, OnAccess on_access) {
  Guards& all = guards();
  std::unique_ptr<PageGuard> guard;  // Its destructor needs the mutex.
  const std::scoped_lock lock(all.mutex);
  if (all.by_end.size() >= kMostGuards) {
    return nullptr;
  }
  guard = std::make_unique<PageGuard>(pages);
  all.by_end[pages.end] = {.pages = pages, .on_access = std::move(on_access)};
  // Every time, since faulthandler or a library may have installed its own meanwhile.
  install_handler();
  return protect(pages, PROT_NONE) ? std::move(guard) : nullptr;
}

PageGuard::~PageGuard() {
  Guards& all = guards();
  const std::scoped_lock lock(all.mutex);
  open_pages(pages_);
  all.by_end.erase(pages_.end);
  ++all.destroyed;
  if (all.by_end.empty() && handler_is_installed()) {
    restore_replaced_handler();
  }
}

void PageGuard::read(Range bytes, std::byte* to) const {
  const Range pages{.begin = round_down_to_page(bytes.begin), .end = round_up_to_page(bytes.end)};
  const std::scoped_lock lock(guards().mutex);
  if (!protect(pages, PROT_READ)) {
    protect(pages_, PROT_READ);  // It had no mapping to spare for a part.
  }
  std::memcpy(to, std::bit_cast<const void*>(bytes.begin), bytes.end - bytes.begin);
  protect(pages, PROT_NONE);
}

}  // namespace foothill::check

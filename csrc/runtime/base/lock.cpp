#include "runtime/base/lock.h"

#include <pthread.h>

#include <memory>

#include "runtime/base/immortal.h"

namespace foothill::runtime {
namespace {

std::recursive_mutex& mutex() {
  static std::recursive_mutex& instance = []() -> std::recursive_mutex& {
    // The child's thread has a new id and could not unlock the mutex, so it gets a fresh one.
    pthread_atfork([] { mutex().lock(); }, [] { mutex().unlock(); },
                   [] { std::construct_at(&mutex()); });
    return immortal<std::recursive_mutex>();
  }();
  return instance;
}

}  // namespace

Lock::Lock() : held_(mutex()) {}

}  // namespace foothill::runtime

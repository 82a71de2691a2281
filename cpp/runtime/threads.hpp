// The thread pool, and the way out of long calls. Work is counted in rough nanoseconds of one core.
#pragma once

#include <algorithm>
#include <memory>
#include <type_traits>

#include "runtime/matrix.hpp"

namespace rlfast {

// How many of `threads` are worth waking for this much work.
inline size_t threads_for(double work, size_t threads) {
  constexpr double kLeastShare = 15e3;
  return static_cast<size_t>(std::clamp(work / kLeastShare, 1.0, static_cast<double>(threads)));
}

namespace detail {
using Task = void (*)(const void* closure, size_t index, size_t thread);
void run_on_pool(size_t count, size_t threads, Task task, const void* closure);
}  // namespace detail

// Calls task(index, thread) once for each index below `count`, with thread < threads; the caller is thread 0.
// The first exception cancels the other tasks and is rethrown here. Results must not depend on `thread`.
template <class F>
void parallel_for(size_t count, size_t threads, const F& task) {
  if (std::min(count, threads) <= 1) {
    for (size_t index = 0; index < count; ++index) task(index, size_t{0});
  } else {
    const auto call = [](const void* f, size_t index, size_t thread) { (*static_cast<const F*>(f))(index, thread); };
    detail::run_on_pool(count, threads, call, &task);
  }
}

// Scratch space for the tasks of a parallel_for, made by each thread when it first needs it.
template <class T>
class PerThread {
 public:
  explicit PerThread(size_t threads) : slots_(threads) {}

  template <class Make>
  T& get(size_t thread, Make make) {
    if (!slots_[thread]) slots_[thread] = std::make_unique<T>(make());
    return *slots_[thread];
  }

 private:
  std::vector<std::unique_ptr<T>> slots_;
};

// Long loops report their work here, wherever they can be abandoned. It throws if the call is to stop.
void checkpoint(double work);

// Sets a function that checkpoints run now and then, never on a pool thread. It throws to interrupt the call.
void set_interrupt_check(void (*check)());

}  // namespace rlfast

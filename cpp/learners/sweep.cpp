#include "learners/sweep.hpp"

#include <atomic>

#include "runtime/threads.hpp"

namespace rlfast {

// Each thread takes the next run in line whenever its own stops, so the oldest finish first, and lengths may differ.
void advance_all(std::span<Entry> entries, std::chrono::duration<double> time, size_t threads) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + time;
  std::atomic<size_t> next = 0;
  parallel_for(std::min(threads, entries.size()), threads, [&](size_t, size_t) {
    for (size_t index; (index = next++) < entries.size();) {
      try {
        entries[index].run->advance(entries[index].budget, deadline - Clock::now());
      } catch (...) {
        entries[index].error = std::current_exception();
      }
    }
  });
}

}  // namespace rlfast

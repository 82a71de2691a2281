// Many independent runs over all cores.
#pragma once

#include <exception>

#include "learners/run.hpp"

namespace rlfast {

// A run among many. Its exception is kept, so that the others can go on.
struct Entry {
  Run* run;
  Budget budget;
  std::exception_ptr error = {};
};

// Advances runs towards their budgets until all have stopped, or about that much time has passed.
void advance_all(std::span<Entry> entries, std::chrono::duration<double> time, size_t threads);

}  // namespace rlfast

// Returns and advantages of recorded transitions. Every array is [step][instance].
#pragma once

#include "runtime/matrix.hpp"

namespace rlfast {

struct Rewards {
  size_t steps, instances;
  const float* rewards;
  const bool *terminated, *truncated;
};

// G = r + g G', where G' is next_values if the episode or the record is cut off, and g is 0 after termination.
void discounted_returns(const Rewards& data, const double* next_values, double gamma, double* out);

// A = δ + g λ A', with δ = r + g next_values - values, and A' = 0 where the episode or the record is cut off.
void advantages(const Rewards& data, const double* values, const double* next_values, double gamma, double lam,
                double* out);

}  // namespace rlfast

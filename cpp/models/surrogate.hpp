// What the softmax and the Gaussian share.
#pragma once

#include <numeric>

#include "models/policy.hpp"
#include "runtime/errors.hpp"
#include "runtime/math.hpp"

namespace rlfast {

// PPO's min(ρ A, clip(ρ) A), with ρ = π / π_old. Turns `slope` from A into the derivative by ln π.
RLFAST_INLINE Doubles surrogate(const Pull& pull, size_t lane, Doubles log_prob, Doubles& slope) {
  const Doubles ratio = exponential(min(log_prob - load(pull.old_log_probs + lane), Doubles(50.0)));
  const Doubles plain = ratio * slope, clipped = clamp(ratio, 1 - pull.clip, 1 + pull.clip) * slope;
  slope = select(plain <= clipped, plain, Doubles(0.0));
  return min(plain, clipped);
}

// Of the first `lanes` lanes.
RLFAST_INLINE double sum_within(size_t lanes, Doubles x) {
  return sum_of(select(vector_mask(first_lanes(std::min(lanes, kMaxLanes)), 0), x, Doubles(0.0)));
}

// Box and Muller's draw from N(0, 1), from two from [0, 1).
RLFAST_INLINE Doubles normal(Doubles u, Doubles turns) {
  return xsimd::sqrt(-2.0 * xsimd::log(1.0 - u)) * cos_pi(2.0 * turns);
}

[[noreturn]] inline void fail_overflow() {
  fail<Diverged>("the model's outputs overflow: its weights are too large; lower the learning rate");
}

}  // namespace rlfast

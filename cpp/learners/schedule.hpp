#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace rlfast {

// A setting that goes from `start` to `end` over `steps` steps, after `delay`. A constant has 0 steps.
struct Schedule {
  enum class Shape { kLinear, kExponential, kInverse };

  double start, end;
  std::int64_t steps, delay;
  Shape shape;

  double at(std::int64_t step) const {
    if (step - delay >= steps) return end;
    const double progress = std::max(static_cast<double>(step - delay) / static_cast<double>(steps), 0.0);
    if (shape == Shape::kLinear) return start + (end - start) * progress;
    if (shape == Shape::kExponential) return start * std::pow(end / start, progress);
    return 1 / std::lerp(1 / start, 1 / end, progress);
  }
};

}  // namespace rlfast

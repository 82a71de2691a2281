#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace rlfast {

// A setting that goes from `start` to `end` over `steps` steps, after `delay`. A constant has start == end.
struct Schedule {
  enum class Shape { kLinear, kExponential, kInverse };

  double start, end, steps, delay;
  Shape shape;

  double at(std::int64_t step) const {
    if (start == end) return start;
    const double progress = std::clamp((static_cast<double>(step) - delay) / steps, 0.0, 1.0);
    if (shape == Shape::kLinear) return std::lerp(start, end, progress);
    if (shape == Shape::kExponential) return start * std::pow(end / start, progress);
    return 1 / std::lerp(1 / start, 1 / end, progress);
  }
};

}  // namespace rlfast

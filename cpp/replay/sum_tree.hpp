// Draws a slot in proportion to its mass. A node's eight children fill one cache line. Every sum is worked out again
// from its children, so rounding errors never build up, and a slot with no mass is never drawn.
#pragma once

#include <span>

#include "runtime/matrix.hpp"

namespace rlfast {

class SumTree {
 public:
  explicit SumTree(size_t slots);

  double& mass(size_t slot) { return sums_[0][slot]; }

  // After these slots' masses have changed. Uses up `slots`.
  void refresh(std::span<size_t> slots);

  double total() const { return sums_.back()[0]; }
  double largest() const { return maxima_.back()[0]; }

  // Turns draws from [0, 1), which it uses up, into slots. All go down a level together, so their cache misses overlap.
  void find(std::span<double> draws, size_t* slots) const;

 private:
  static constexpr size_t kFan = 8;

  std::vector<Buffer<double>> sums_, maxima_;  // by level from the slots up; the slots are their own maxima
};

}  // namespace rlfast

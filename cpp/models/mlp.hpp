// What the two ways of running a network share: on a batch of lanes, and on one observation.
#pragma once

#include "models/estimate.hpp"
#include "runtime/math.hpp"

namespace rlfast {

// Each gives y = f(x), and d f'(x) from y.
struct Relu {
  static constexpr double kCost = 0.02;
  static Floats apply(Floats x) { return max(x, Floats(0.0f)); }
  static Floats back(Floats d, Floats y) { return select(y > 0.0f, d, Floats(0.0f)); }
};

struct Tanh {
  static constexpr double kCost = 0.12;
  static Floats apply(Floats x) { return tanh(x); }
  static Floats back(Floats d, Floats y) { return d * fma(-y, y, 1.0f); }
};

struct Layer {
  size_t inputs, outputs;
  size_t weight, bias;  // offsets into the weights
};

template <class Unit>
std::unique_ptr<Estimate> make_network_estimate(const Function& function, const std::vector<Layer>& layers,
                                                bool traced);

}  // namespace rlfast

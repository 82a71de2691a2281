// A pendulum of unit mass and length to be swung upright, as Gymnasium's Pendulum-v1.
#pragma once

#include "envs/physics.hpp"

namespace rlfast {

struct Pendulum {
  static constexpr size_t kStateSize = 2;  // angle from upright, spin
  static constexpr double kActionBound = 2, kCost = 2.5;
  static constexpr std::array kOptions{Option{"x_init", kPi}, Option{"y_init", 1}};

  static constexpr double kDt = 0.05, kMaxSpin = 8;

  double gravity;

  explicit Pendulum(const Keywords& keywords) : gravity(keyword(keywords, "g", 10)) {}

  static std::array<double, 2> reset(Pcg64& rng, const std::array<double, 2>& options) {
    return {draw(rng, -options[0], options[0]), draw(rng, -options[1], options[1])};
  }

  template <class V>
  RLFAST_INLINE static std::array<V, 3> observe(const std::array<V, 2>& state) {
    const auto [sin, cos] = sin_cos(state[0]);
    return {cos, sin, state[1]};
  }

  template <class V>
  RLFAST_INLINE Outcome<V, 3> step(std::array<V, 2>& state, V action) const {
    const auto [angle, spin] = state;
    const V torque = clamp(action, -kActionBound, kActionBound), tilt = wrap_angle(angle);
    const V angular = 1.5 * gravity * sin_cos(angle).sin + to_single(3.0 * torque);  // Gymnasium's torque is float32
    state[1] = clamp(spin + angular * kDt, -kMaxSpin, kMaxSpin);
    state[0] = angle + state[1] * kDt;
    return {observe(state), -(tilt * tilt + 0.1 * spin * spin + 0.001 * torque * torque), Condition<V>(false)};
  }
};

}  // namespace rlfast

// A pole hinged on a cart (Barto, Sutton and Anderson, 1983), as Gymnasium's CartPole-v1.
#pragma once

#include "envs/physics.hpp"

namespace rlfast {

struct CartPole {
  static constexpr size_t kStateSize = 4, kActions = 2;  // position, speed, angle, spin
  static constexpr double kCost = 2;
  static constexpr std::array kOptions{Option{"low", -0.05}, Option{"high", 0.05}};

  static constexpr double kGravity = 9.8, kPoleMass = 0.1, kTotalMass = 1.1, kHalfLength = 0.5, kForce = 10;
  static constexpr double kDt = 0.02, kMaxPosition = 2.4, kMaxAngle = 12 * 2 * kPi / 360;

  double reward_up = 1, reward_fallen = 1;

  explicit CartPole(const Keywords& keywords) {
    if (keyword(keywords, "sutton_barto_reward", 0) != 0) reward_up = 0, reward_fallen = -1;
  }

  static std::array<double, 4> reset(Pcg64& rng, const std::array<double, 2>& options) {
    const auto [low, high] = options;
    return {draw(rng, low, high), draw(rng, low, high), draw(rng, low, high), draw(rng, low, high)};
  }

  template <class V>
  RLFAST_INLINE static std::array<V, 4> observe(const std::array<V, 4>& state) {
    return state;
  }

  template <class V>
  RLFAST_INLINE Outcome<V, 4> step(std::array<V, 4>& state, V action) const {
    constexpr double kLever = kPoleMass * kHalfLength / kTotalMass;
    const auto [position, speed, angle, spin] = state;
    const auto [sin, cos] = sin_cos_near_zero(angle);
    const V push = fma(kLever * spin * spin, sin, fma(action, 2 * kForce / kTotalMass, -kForce / kTotalMass));
    const V angular = fma(-cos, push, kGravity * sin) / fma(-kLever * cos, cos, kHalfLength * 4 / 3);
    const V linear = fma(-kLever * cos, angular, push);
    state = {fma(speed, kDt, position), fma(linear, kDt, speed), fma(spin, kDt, angle), fma(angular, kDt, spin)};
    const auto fallen = abs(state[0]) > kMaxPosition || abs(state[2]) > kMaxAngle;
    return {state, select(fallen, V(reward_fallen), V(reward_up)), fallen};
  }
};

}  // namespace rlfast

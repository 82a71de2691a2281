// Two links with a motor at the joint between them (Sutton, 1996), as Gymnasium's Acrobot-v1.
#pragma once

#include "envs/physics.hpp"

namespace rlfast {

struct Acrobot {
  static constexpr size_t kStateSize = 4, kActions = 3;  // both angles, both spins
  static constexpr double kCost = 10;
  static constexpr std::array kOptions{Option{"low", -0.1}, Option{"high", 0.1}};

  static constexpr double kGravity = 9.8, kDt = 0.2, kMaxSpin1 = 4 * kPi, kMaxSpin2 = 9 * kPi;

  explicit Acrobot(const Keywords&) {}

  static std::array<double, 4> reset(Pcg64& rng, const std::array<double, 2>& options) {
    std::array<double, 4> state;
    for (double& x : state) x = to_single(draw(rng, options[0], options[1]));
    return state;
  }

  template <class V>
  RLFAST_INLINE static std::array<V, 6> observe(const std::array<V, 4>& state) {
    const auto upper = sin_cos(state[0]), lower = sin_cos(state[1]);
    return {upper.cos, upper.sin, lower.cos, lower.sin, state[2], state[3]};
  }

  // The book's equations, for links of unit mass, length and moment of inertia with their mass at the middle.
  template <class V>
  RLFAST_INLINE static std::array<V, 4> derivative(const std::array<V, 4>& state, V torque) {
    const auto [angle1, angle2, spin1, spin2] = state;
    const auto upper = sin_cos(angle1), lower = sin_cos(angle2);
    const V d1 = 3.5 + lower.cos, d2 = fma(lower.cos, 0.5, 1.25);
    const V phi2 = 0.5 * kGravity * fma(upper.sin, lower.cos, upper.cos * lower.sin);
    const V phi1 = fma(-fma(spin2, 0.5, spin1) * spin2, lower.sin, fma(upper.sin, 1.5 * kGravity, phi2));
    const V drive = fma(-0.5 * spin1 * spin1, lower.sin, torque - phi2);
    // Solves [d1 d2; d2 1.25] accelerations = [-phi1; drive].
    const V inverse = 1.0 / fma(-d2, d2, 1.25 * d1);
    return {spin1, spin2, fma(-d2, drive, -1.25 * phi1) * inverse, fma(d1, drive, d2 * phi1) * inverse};
  }

  template <class V>
  RLFAST_INLINE Outcome<V, 6> step(std::array<V, 4>& state, V action) const {
    // One step of classical Runge-Kutta.
    constexpr double kProbe[] = {kDt / 2, kDt / 2, kDt, 0}, kWeight[] = {kDt / 6, kDt / 3, kDt / 3, kDt / 6};
    std::array<V, 4> probe = state, end = state;
    for (size_t stage = 0; stage < 4; ++stage) {
      const auto slope = derivative(probe, action - 1.0);
      for (size_t k = 0; k < 4; ++k) {
        probe[k] = fma(slope[k], kProbe[stage], state[k]);
        end[k] = fma(slope[k], kWeight[stage], end[k]);
      }
    }
    state = {wrap_angle(end[0]), wrap_angle(end[1]), clamp(end[2], -kMaxSpin1, kMaxSpin1),
             clamp(end[3], -kMaxSpin2, kMaxSpin2)};
    const auto obs = observe(state);
    const auto swung_up = fma(obs[1], obs[3], -obs[0] * obs[2]) - obs[0] > 1.0;  // -cos(θ1 + θ2) - cos θ1
    return {obs, select(swung_up, V(0.0), V(-1.0)), swung_up};
  }
};

}  // namespace rlfast

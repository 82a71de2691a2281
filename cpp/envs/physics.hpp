// Runs an environment whose equations are written once, for a V that is a number or a vector. Such an `Env` has:
//   kStateSize, kCost, kOptions, and either kActions or kActionBound;
//   a constructor from Keywords;
//   reset(rng, options) -> state;  observe(state) -> obs;  step(state&, action) -> outcome.
// It may also have ahead(state): a slow part of the next step that needs no action, which step then takes as its last
// argument. A single instance works on it while its learner is still choosing.
#pragma once

#include <tuple>

#include "envs/dynamics.hpp"
#include "runtime/errors.hpp"
#include "runtime/math.hpp"

namespace rlfast {

template <class V, size_t ObsSize>
struct Outcome {
  std::array<V, ObsSize> obs;
  V reward;
  Condition<V> terminated;
};

inline double keyword(const Keywords& keywords, const char* name, double fallback) {
  const auto found = keywords.find(name);
  return found == keywords.end() ? fallback : found->second;
}

// As NumPy's Generator.uniform.
inline double draw(Pcg64& rng, double low, double high) {
  if (low > high) fail("the reset options give an empty range, from ", low, " to ", high);
  return low + (high - low) * rng.uniform();
}

template <class Env>
class Physics final : public Dynamics {
 public:
  explicit Physics(const Keywords& keywords) : env_(keywords) {
    state_size = Env::kStateSize;
    obs_size = std::tuple_size_v<decltype(Env::observe(State<double>{}))>;
    options.assign(Env::kOptions.begin(), Env::kOptions.end());
    cost = Env::kCost;
    derived_size = kLooksAhead;
    if constexpr (requires { Env::kActions; }) {
      num_actions = Env::kActions;
    } else {
      action_low = {-Env::kActionBound};
      action_high = {Env::kActionBound};
    }
  }

  void reset(Lanes& lanes, Mask which, std::span<const double> values) const override {
    std::array<double, Env::kOptions.size()> chosen;
    for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = values.empty() ? Env::kOptions[i].fallback : values[i];
    if (Pcg64 trial; !values.empty()) Env::reset(trial, chosen);
    for_each_lane(which, [&](size_t lane) {
      const auto start = Env::reset(lanes.rng[lane], chosen);
      for (size_t k = 0; k < start.size(); ++k) lanes.state[k][lane] = start[k];
    });
    observe(lanes, which);
  }

  void check_state(std::span<const double> state) const override { require_moderate(state, "state"); }

  RLFAST_KERNEL Step step_lane(Lanes& lanes, size_t lane) const override {
    State<double> state;
    unrolled<Env::kStateSize>([&](size_t k) { state[k] = lanes.state[k][lane]; });
    const auto outcome = advance(env_, state, lanes.actions[0][lane], lanes.state[Env::kStateSize][lane]);
    unrolled<Env::kStateSize>([&](size_t k) { lanes.state[k][lane] = state[k]; });
    unrolled<std::tuple_size_v<decltype(outcome.obs)>>(
        [&](size_t k) { lanes.obs[k][lane] = to_single(outcome.obs[k]); });
    if constexpr (kLooksAhead) lanes.state[Env::kStateSize][lane] = Env::ahead(state);
    return {outcome.reward, outcome.terminated};
  }

  RLFAST_KERNEL Mask step(Lanes& lanes, Mask which) const override {
    Mask terminated = 0;
    // By value, since a vector store may alias anything that is reached through a pointer.
    for_each_vector(lanes.size, [&terminated, which, env = env_, state = lanes.state, obs = lanes.obs,
                                 actions = lanes.actions[0], rewards = lanes.rewards](size_t lane) {
      State<Doubles> after = load_state(state, lane);
      const auto outcome = advance(env, after, load(actions + lane), load(state[Env::kStateSize] + lane));
      const auto active = vector_mask(which, lane);
      unrolled<Env::kStateSize>(
          [&](size_t k) { store(state[k] + lane, select(active, after[k], load(state[k] + lane))); });
      if constexpr (kLooksAhead) store(state[Env::kStateSize] + lane, Env::ahead(load_state(state, lane)));
      store_obs(obs, lane, outcome.obs);
      store(rewards + lane, select(active, outcome.reward, Doubles(0.0)));
      terminated |= outcome.terminated.mask() << lane;
    });
    return terminated & which;
  }

  RLFAST_KERNEL void observe(Lanes& lanes, Mask which) const override {
    while (which) {
      const size_t lane = static_cast<size_t>(std::countr_zero(which)) / Doubles::size * Doubles::size;
      store_obs(lanes.obs, lane, Env::observe(load_state(lanes.state, lane)));
      if constexpr (kLooksAhead) store(lanes.state[Env::kStateSize] + lane, Env::ahead(load_state(lanes.state, lane)));
      which &= ~(first_lanes(Doubles::size) << lane);
    }
  }

 private:
  template <class V>
  using State = std::array<V, Env::kStateSize>;

  static constexpr bool kLooksAhead = requires(State<double> state) { Env::ahead(state); };

  template <class V>
  static auto advance(const Env& env, State<V>& state, V action, [[maybe_unused]] V ahead) {
    if constexpr (kLooksAhead) {
      return env.step(state, action, ahead);
    } else {
      return env.step(state, action);
    }
  }

  static State<Doubles> load_state(Matrix<double> rows, size_t lane) {
    State<Doubles> state;
    unrolled<Env::kStateSize>([&](size_t k) { state[k] = load(rows[k] + lane); });
    return state;
  }

  template <size_t N>
  static void store_obs(Matrix<double> rows, size_t lane, const std::array<Doubles, N>& obs) {
    unrolled<N>([&](size_t k) { store(rows[k] + lane, to_single(obs[k])); });
  }

  Env env_;
};

}  // namespace rlfast

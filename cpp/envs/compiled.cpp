#include "envs/compiled.hpp"

#include <algorithm>

namespace rlfast {
namespace {

// The user's code works on a copy, so an instance changes only once all has gone well.
class Compiled final : public External {
 public:
  Compiled(ExternalSpaces spaces, size_t state_size_, bool masked_, CompiledRules rules, std::vector<double> params,
           std::shared_ptr<const void> owner)
      : External(std::move(spaces)), rules_(rules), params_(std::move(params)), owner_(std::move(owner)) {
    state_size = state_size_, masked = masked_;
    outcome_ = state_size + action_size();
    work_size = outcome_ + 2 + obs_size + mask_size();
    cost = 30;
  }

  void reset(Lanes& lanes, Mask which, std::span<const double>) const override {
    for_each_lane(which, [&](size_t lane) { run(Phase::kReset, lanes, lane, 0); });
  }

  Step step_lane(Lanes& lanes, size_t lane) const override {
    return run(Phase::kStep, lanes, lane, lanes.lengths[lane] + 1);
  }

  void observe(Lanes& lanes, Mask which) const override {
    for_each_lane(which, [&](size_t lane) { run(Phase::kObserve, lanes, lane, lanes.lengths[lane]); });
  }

  void check_state(std::span<const double>) const override {}

 private:
  void fill(Phase phase, const Lanes& lanes, size_t lane, double* work) const {
    for (size_t k = 0; k < state_size; ++k) work[k] = phase == Phase::kReset ? 0 : lanes.state[k][lane];
    for (size_t k = state_size; k < outcome_; ++k)
      work[k] = lanes.actions[k - state_size][lane] + static_cast<double>(spaces_.first_action);
    work[outcome_] = work[outcome_ + 1] = 0;
  }

  Step run(Phase phase, Lanes& lanes, size_t lane, double step) const {
    double *work = lanes.work.data(), *obs = work + outcome_ + 2, *mask = obs + obs_size;
    auto rng = lanes.rng[lane].words;
    fill(phase, lanes, lane, work);
    if (rules_(phase, work, rng.data(), params_.data(), static_cast<int64_t>(params_.size()))) [[unlikely]] {
      CompiledFailure failure;
      fill(phase, lanes, lane, work);
      failure.owner = owner_, failure.phase = phase, failure.work = lanes.work, failure.rng = lanes.rng[lane].words;
      throw failure;
    }
    const Step result{work[outcome_], work[outcome_ + 1] != 0};
    check_reward(result.reward, step);
    for (size_t k = 0; k < state_size; ++k) {
      if (!std::isfinite(work[k])) refuse(step, "a state whose number ", k, " is ", work[k], ", which must be finite");
    }
    adopt_obs(obs, step);
    if (masked && std::count(mask, mask + num_actions, 0.0) == static_cast<std::ptrdiff_t>(num_actions)) {
      if (!result.terminated && phase != Phase::kObserve) refuse(step, "a state that allows no action");
      std::fill_n(mask, num_actions, 1.0);
    }
    for (size_t k = 0; k < state_size; ++k) lanes.state[k][lane] = work[k];
    for (size_t k = 0; k < obs_size + mask_size(); ++k) lanes.obs[k][lane] = obs[k];  // the mask's rows come next
    if (phase != Phase::kObserve) lanes.rng[lane].words = rng;
    return result;
  }

  CompiledRules rules_;
  std::vector<double> params_;
  std::shared_ptr<const void> owner_;
  size_t outcome_;  // where the reward is in the work space
};

}  // namespace

std::shared_ptr<Dynamics> make_compiled(ExternalSpaces spaces, size_t state_size, bool masked, CompiledRules rules,
                                        std::vector<double> params, std::shared_ptr<const void> owner) {
  return std::make_shared<Compiled>(std::move(spaces), state_size, masked, rules, std::move(params), std::move(owner));
}

}  // namespace rlfast

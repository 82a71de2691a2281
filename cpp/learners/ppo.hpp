// PPO: roll out, estimate advantages, and take several epochs of mini-batch steps on the clipped surrogate.
#pragma once

#include "envs/dynamics.hpp"
#include "learners/run.hpp"
#include "learners/schedule.hpp"

namespace rlfast {

struct PpoSettings {
  size_t num_envs, rollout_steps, epochs, batch_size;
  double gamma, lambda, clip, entropy, max_grad_norm;
  Schedule learning_rate, critic_learning_rate;
  bool normalize_advantages;
};

std::unique_ptr<Run> make_ppo(const Task& task, const Function& actor, const Function& critic,
                              const PpoSettings& settings, uint64_t key, size_t threads);

}  // namespace rlfast

// The rollout engine: a policy acts on blocks of lanes, for a number of steps or for whole episodes.
#pragma once

#include <numeric>

#include "envs/vector_env.hpp"
#include "models/policy.hpp"
#include "runtime/threads.hpp"

namespace rlfast {

// γ^(t + 1) from γ^t, cut off before it is subnormal and slow.
inline double next_discount(double discount, double gamma) { return discount > 1e-200 ? discount * gamma : 0; }

// Each is [step][instance].
struct TransitionArrays {
  Elements obs, actions, next_obs;
  float *rewards, *log_probs;
  bool *terminated, *truncated;
  bool *next_allowed, *allowed = nullptr;  // if the actions are masked; either may be null
};

// An episode that ended in that row.
struct Ending {
  size_t row;
  double total;
  int64_t length;
};

// Goes on from where `env` stands.
std::vector<Ending> rollout(VectorEnv& env, const Policy& policy, size_t steps, const TransitionArrays& out);

// Keeps the steps of whole episodes as they are played. Lanes are dropped as their episodes end, so the block shrinks.
class Recorder {
 public:
  virtual ~Recorder() = default;
  // `episodes` says which of the group's episodes is in each lane.
  virtual void acted(const Block& block, const std::array<uint8_t, kMaxLanes>& episodes) = 0;
  virtual void stepped(const Block& block) = 0;
};

// Plays a number of whole episodes, side by side in groups. What happens in episode i depends on the key, on i and
// on the policy alone: not on its group or its thread.
class Episodes {
 public:
  Episodes(Task task, std::shared_ptr<const Policy> policy, size_t count, size_t threads);

  // Plays episodes first, first + 1, ... and fills the results. Returns are discounted by `gamma`.
  void play(uint64_t key, uint64_t first, double gamma);

  // For callers that record: each(group, player) must call player(recorder) once.
  template <class F>
  void play(uint64_t key, uint64_t first, double gamma, F each);

  size_t groups() const { return ceil_div(count, group_size); }

  const Task task;
  const size_t count, group_size, threads;
  std::vector<double> returns;
  std::vector<int64_t> lengths;
  std::vector<uint8_t> truncated;
  int64_t steps = 0;

 private:
  struct Scratch {
    Block block;
    Tape tape;
  };

  void play_group(size_t group, uint64_t key, uint64_t first, double gamma, Scratch& scratch, Recorder* recorder);

  std::shared_ptr<const Policy> policy_;
  PerThread<Scratch> scratches_;
};

template <class F>
void Episodes::play(uint64_t key, uint64_t first, double gamma, F each) {
  const double expected_steps = steps ? static_cast<double>(steps) : 100.0 * static_cast<double>(count);
  const bool interpreted = task.dynamics->interpreted || policy_->interpreted;
  const size_t used = interpreted ? 1 : threads_for(expected_steps * (task.dynamics->cost + policy_->cost), threads);
  parallel_for(groups(), used, [&](size_t group, size_t thread) {
    Scratch& scratch = scratches_.get(thread, [&] { return Scratch{{task, group_size}, policy_->tape(group_size)}; });
    each(group, [&](Recorder* recorder) { play_group(group, key, first, gamma, scratch, recorder); });
  });
  steps = std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
}

}  // namespace rlfast

// Any number of instances, with the semantics of Gymnasium's SyncVectorEnv. Arrays are [instance][variable].
// Every call checks its arguments before it changes anything.
#pragma once

#include "envs/block.hpp"
#include "runtime/archive.hpp"
#include "runtime/elements.hpp"

namespace rlfast {

// Gymnasium's three modes, and one for a plain gymnasium.Env, which may be stepped past its end.
enum class Autoreset { kNextStep, kSameStep, kDisabled, kNever };

// Where the results of a step go.
struct StepArrays {
  Elements obs;
  float* rewards;
  bool *terminated, *truncated;
  Elements final_obs = {};          // under kSameStep; written for the instances that ended
  int8_t* final_allowed = nullptr;  // likewise, if the actions are masked
};

class VectorEnv {
 public:
  // A little-endian integer, or nothing.
  using Entropy = std::vector<uint32_t>;

  VectorEnv(Task task, size_t num_envs, Autoreset autoreset, size_t threads, uint64_t key);

  // Gives every instance unrelated streams.
  void seed(uint64_t key);

  // `seeds` is empty, or one integer to which each instance adds its index, or one entry per instance.
  // `which` may be null, for all instances.
  void reset(std::span<const Entropy> seeds, const bool* which, std::span<const double> options);

  void step(ConstElements actions, const StepArrays& out);

  void get_obs(Elements out) const;
  void get_allowed(int8_t* out) const;
  void get_actions(double* out) const;
  void get_state(double* out) const;
  void set_state(const double* state);
  void visit(Archive& archive);

  double step_cost() const { return static_cast<double>(num_envs) * task.dynamics->cost; }

  const Task task;
  const size_t num_envs;
  const Autoreset autoreset;
  const size_t threads;
  std::vector<Block> blocks;  // instance i is lane i % 64 of block i / 64
  bool started = false;

 private:
  void require_started(const char* action) const;
  void check_actions(ConstElements actions) const;
  void step_block(Block& block, size_t first, const StepArrays& out) const;

  template <class F>
  void for_each_block(double cost_per_lane, F f);
};

}  // namespace rlfast

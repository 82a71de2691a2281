// The one instance of an online run. Its block shows the observation, the allowed actions and the last action.
#pragma once

#include "envs/block.hpp"
#include "envs/finite.hpp"
#include "models/policy.hpp"

namespace rlfast {

struct Instance {
  Instance(Task task_, uint64_t key) : task(std::move(task_)), dynamics(*task.dynamics), block(task, 1) {
    block.seed(0, keyed_seed(key, 0));
  }

  // What an Estimate looks at.
  Matrix<const double> obs() const { return block.obs; }

  // The action is in the block. Its index is given too, if it is discrete.
  Step step(size_t) {
    block.clip_actions();
    return dynamics.step_lane(block, 0);
  }

  // After the block's observation has been set from outside.
  void refresh() {}

  const Task task;
  const Dynamics& dynamics;
  Block block;
};

// Each step of a table waits for the one before. Keeping the state as an integer halves that wait.
struct TableInstance : Instance {
  using Instance::Instance;

  size_t obs() const { return state; }
  Step step(size_t action) { return static_cast<const Finite&>(dynamics).move(block, 0, state, action); }
  void refresh() { state = std::min(to_index(block.obs[0][0]), static_cast<const Finite&>(dynamics).num_states - 1); }

  size_t state = 0;
};

// A fixed policy, for one instance.
class Actor {
 public:
  explicit Actor(std::shared_ptr<const Policy> policy)
      : policy_(std::move(policy)), tape_(policy_ ? policy_->tape(1) : Tape{}) {}

  explicit operator bool() const { return policy_ != nullptr; }
  double cost() const { return policy_ ? 8 * policy_->cost : 0; }

  size_t act(Block& block) {
    policy_->act(block.situation(), block.streams, tape_, block.actions, nullptr);
    return to_index(block.actions[0][0]);
  }

  // Of the block's action.
  double likelihood(const Block& block) { return policy_->likelihood(block.situation(), block.actions, tape_); }

 private:
  std::shared_ptr<const Policy> policy_;
  Tape tape_;
};

}  // namespace rlfast

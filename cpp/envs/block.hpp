// A block of lanes with their episodes: the one place that knows the time limit and adds up returns.
#pragma once

#include <algorithm>

#include "envs/dynamics.hpp"
#include "runtime/archive.hpp"

namespace rlfast {

class Block : public Lanes {
 public:
  Block(const Task& task, size_t capacity);
  static double bytes_per_lane(const Dynamics& dynamics);

  void seed(size_t lane, const Seed& seed) {
    rng[lane] = Pcg64(seed);
    streams.seed(lane, seed);
    seeded |= Mask{1} << lane;
  }

  void reset(Mask which, std::span<const double> options = {});

  // Takes `actions` in those lanes. Each reward adds to its episode's return with this weight. An exception from the
  // environment cuts all episodes off.
  void step(Mask which, double weight = 1);

  // Brings continuous actions that a policy has drawn into the action space.
  void clip_actions() {
    for (size_t k = 0; !dynamics_->num_actions && k < dynamics_->action_size(); ++k) {
      for (size_t lane = 0; lane < size; ++lane) {
        actions[k][lane] = std::clamp(actions[k][lane], dynamics_->action_low[k], dynamics_->action_high[k]);
      }
    }
  }

  // For a caller that has stepped a lane itself. Returns whether the episode has ended.
  bool count(Step step, size_t lane = 0) {
    returns[lane] += step.reward;
    return ++lengths[lane] >= max_episode_steps_ || step.terminated || step.truncated;
  }

  // Drops a lane, by moving the last one into its place. Leaves the flags as they are.
  void remove(size_t lane);

  const Dynamics& dynamics() const { return *dynamics_; }
  Situation situation() const { return {size, obs, allowed}; }
  Mask all() const { return first_lanes(size); }
  Mask ended() const { return terminated | truncated; }

  ActionStreams streams;
  double* returns;  // of each lane's episode so far
  Mask terminated = 0;

 private:
  static size_t rows(const Dynamics& dynamics);

  const Dynamics* dynamics_;
  double max_episode_steps_;
  Table<double> table_;
};

// Which lanes to observe after loading. One that has never been reset may not be observable.
enum class Observe { kNone, kRunning, kAll };

// All but the last block are full.
void visit_blocks(Archive& archive, std::span<Block> blocks, Observe observe);

}  // namespace rlfast

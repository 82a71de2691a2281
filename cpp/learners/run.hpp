// One learner on one environment. All of a loop's state is in members, so a run can pause, be saved and go on.
#pragma once

#include <chrono>
#include <deque>
#include <optional>

#include "models/model.hpp"
#include "runtime/archive.hpp"

namespace rlfast {

// The latest episodes and losses.
class History {
 public:
  struct Episode {
    double total;
    int64_t length, end;
  };

  void add(const Episode& episode);
  void add_loss(double loss);
  std::optional<double> recent_mean() const;  // of the last 100 returns, once there are as many
  void visit(Archive& archive);

  std::deque<Episode> episodes;
  std::deque<double> losses;
};

// Totals to stop at, counted from the run's start.
struct Budget {
  int64_t steps, episodes;
  std::optional<double> target_return;
};

// Transitions that a user has recorded, [step][instance]. Python has checked them against the environment.
struct Recorded {
  size_t steps, instances, obs_size;
  ConstElements obs, actions, next_obs;
  const float* rewards;
  const bool *terminated, *truncated;
  const bool *allowed, *next_allowed;  // if the actions are masked

  // Whether the row's observation is the one in lane 0.
  bool starts_at(size_t row, Matrix<const double> seen) const;
};

// For learners that store whole episodes. Throws, naming max_episode_steps, if one is too long or too large.
void require_storable(size_t length, size_t bytes);

class Run {
 public:
  virtual ~Run() = default;

  // Learns until the budget is reached or about that much time has passed. After an exception, the run stands at its
  // last whole update.
  void advance(const Budget& budget, std::chrono::duration<double> time);
  bool reached(const Budget& budget) const;

  virtual Function function() const = 0;  // a copy of what the user knows as the weights
  virtual void set_weights(Weights weights) = 0;
  virtual std::optional<Function> critic() const { return {}; }  // of a policy that is learned
  virtual void update(const Recorded&) { throw std::logic_error("this run does not learn from recorded data"); }
  virtual void replay(int64_t /* gradient_steps */) { throw std::logic_error("this run stores no data"); }
  virtual void restart() {}  // abandons the episodes in progress, since someone else has moved the environment
  virtual void visit(Archive& archive);

  int64_t steps = 0, episodes = 0;
  History history;

 protected:
  // Does a little work towards the budget: at least one update.
  virtual void learn(const Budget& budget) = 0;

  void end_episode(double total, int64_t length) {
    ++episodes;
    history.add({total, length, steps});
  }
};

}  // namespace rlfast

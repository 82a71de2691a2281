// One learner on one environment. All of a loop's state is in members, so a run can pause, be saved and go on.
#pragma once

#include <chrono>
#include <deque>
#include <optional>

#include "models/model.hpp"
#include "runtime/archive.hpp"

namespace rlfast {

// The latest episodes.
class History {
 public:
  struct Episode {
    double total;
    int64_t length, end;
  };

  void add(const Episode& episode);
  std::optional<double> recent_mean() const;  // of the last 100 returns, once there are as many
  void visit(Archive& archive);

  std::deque<Episode> episodes;
};

// Totals to stop at, counted from the run's start.
struct Budget {
  int64_t steps, episodes;
  std::optional<double> target_return;
};

class Run {
 public:
  virtual ~Run() = default;

  // Learns until the budget is reached or about that much time has passed. After an exception, the run stands at its
  // last whole update.
  void advance(const Budget& budget, std::chrono::duration<double> time);
  bool reached(const Budget& budget) const;

  virtual Function& function() = 0;                    // what the user knows as the weights
  virtual const Function* value_function() const = 0;  // or null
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

// Policies draw one action per lane. They never change while they act, so all threads share one.
#pragma once

#include <span>
#include <stdexcept>

#include "models/model.hpp"
#include "runtime/random.hpp"

namespace rlfast {

// One block's part of a call on many.
struct Request {
  Situation situation;
  Matrix<double> actions;
  double* log_probs;
};

class Policy {
 public:
  virtual ~Policy() = default;

  virtual Tape tape(size_t lanes) const = 0;

  // For up to 64 lanes. `log_probs` is a padded row, or null if they are not wanted.
  virtual void act(const Situation& situation, ActionStreams& streams, Tape& tape, Matrix<double> actions,
                   double* log_probs) const = 0;

  // The probability, or the density, of the action in lane 0.
  virtual double likelihood(const Situation& situation, Matrix<const double> actions, Tape& tape) const = 0;

  // For an interpreted policy, which takes all instances in one call.
  virtual void act_together(std::span<const Request>) const { throw std::logic_error("this policy acts by blocks"); }

  bool interpreted = false;  // it is a Python function, which one thread may call
  double cost = 0.5;         // of one lane's action, in rough nanoseconds
};

std::shared_ptr<Policy> make_uniform_policy(size_t num_actions);
std::shared_ptr<Policy> make_uniform_policy(std::vector<double> low, std::vector<double> high);

// `probabilities` is [state][action].
std::shared_ptr<Policy> make_table_policy(Shared<double> probabilities, size_t num_actions);

// What a policy gradient climbs: Σ_lanes advantage ln π(action) + bonus entropy. With `old_log_probs`, PPO's surrogate
// takes the place of the first term. Each row is padded, and the last two may be null.
struct Pull {
  const double *advantages, *bonuses, *old_log_probs = nullptr;
  double clip = 0;
};

// A policy that is a rule on a model's outputs.
class LearnedPolicy : public Policy {
 public:
  explicit LearnedPolicy(std::shared_ptr<const Function> function_) : function(std::move(function_)) {}

  Tape tape(size_t lanes) const override { return function->model->tape(lanes); }

  // For a softmax or a Gaussian. With `old_log_probs`, it returns the value of what it climbs.
  virtual double add_gradient(const Situation& situation, Matrix<const double> actions, const Pull& pull, Tape& tape,
                              Weights& gradient) const = 0;

  const std::shared_ptr<const Function> function;

 protected:
  // From the derivatives in tape.outputs.
  void backward(size_t lanes, Tape& tape, Weights& gradient) const;
};

// The function's model is one with_spread.
std::shared_ptr<LearnedPolicy> make_gaussian(std::shared_ptr<const Function> function, bool deterministic);

// A Gaussian if the model has a spread, and otherwise a softmax.
std::shared_ptr<LearnedPolicy> make_learned_policy(std::shared_ptr<const Function> function);

// How a model's outputs become probabilities.
enum class Rule {
  kSoftmax,
  kGreedy,     // ε is shared among the allowed actions, and 1 - ε among the tied best
  kFirstBest,  // no chance at all
};

// A policy over discrete actions, with one output of a model for each.
class ModelPolicy final : public LearnedPolicy {
 public:
  ModelPolicy(std::shared_ptr<const Function> function, Rule rule, double epsilon = 0);

  void act(const Situation& situation, ActionStreams& streams, Tape& tape, Matrix<double> actions,
           double* log_probs) const override;
  double likelihood(const Situation& situation, Matrix<const double> actions, Tape& tape) const override;

  // Leaves them in tape.outputs.
  void probabilities(const Situation& situation, Tape& tape) const;

  double add_gradient(const Situation& situation, Matrix<const double> actions, const Pull& pull, Tape& tape,
                      Weights& gradient) const override;

 private:
  template <class F>
  void for_each_distribution(const Situation& situation, Tape& tape, F f) const;

  Rule rule_;
  double epsilon_;
};

}  // namespace rlfast

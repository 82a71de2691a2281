// Policies draw one action per lane. They never change while they act, so all threads share one.
#pragma once

#include <span>

#include "models/model.hpp"
#include "runtime/random.hpp"

namespace rlfast {

class Policy {
 public:
  virtual ~Policy() = default;

  virtual Tape tape(size_t lanes) const = 0;

  // For up to 64 lanes. `log_probs` is a padded row, or null if they are not wanted.
  virtual void act(const Situation& situation, ActionStreams& streams, Tape& tape, Matrix<double> actions,
                   double* log_probs) const = 0;

  // The probability, or the density, of the action in lane 0.
  virtual double likelihood(const Situation& situation, Matrix<const double> actions, Tape& tape) const = 0;

  double cost = 0.5;  // of one lane's action, in rough nanoseconds
};

std::shared_ptr<Policy> make_uniform_policy(size_t num_actions);
std::shared_ptr<Policy> make_uniform_policy(std::vector<double> low, std::vector<double> high);

// `probabilities` is [state][action].
std::shared_ptr<Policy> make_table_policy(Shared<double> probabilities, size_t num_actions);

// How a model's outputs become probabilities.
enum class Rule {
  kSoftmax,
  kGreedy,     // ε is shared among the allowed actions, and 1 - ε among the tied best
  kFirstBest,  // no chance at all
};

// A policy over discrete actions, with one output of a model for each.
class ModelPolicy final : public Policy {
 public:
  ModelPolicy(std::shared_ptr<const Function> function, Rule rule, double epsilon = 0);

  Tape tape(size_t lanes) const override { return function->model->tape(lanes); }
  void act(const Situation& situation, ActionStreams& streams, Tape& tape, Matrix<double> actions,
           double* log_probs) const override;
  double likelihood(const Situation& situation, Matrix<const double> actions, Tape& tape) const override;

  // Leaves them in tape.outputs.
  void probabilities(const Situation& situation, Tape& tape) const;

  // Adds Σ_lanes advantage ∇ln π(action) + bonus ∇entropy, for a softmax. `bonuses` may be null.
  void add_gradient(const Situation& situation, const double* actions, const double* advantages, const double* bonuses,
                    Tape& tape, Weights& gradient) const;

  const std::shared_ptr<const Function> function;

 private:
  template <class F>
  void for_each_distribution(const Situation& situation, Tape& tape, F f) const;

  Rule rule_;
  double epsilon_;
};

}  // namespace rlfast

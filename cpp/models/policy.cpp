#include "models/policy.hpp"

#include <limits>

#include "runtime/errors.hpp"
#include "runtime/math.hpp"

namespace rlfast {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

using Condition = Doubles::batch_bool_type;

RLFAST_INLINE Doubles indicator(Condition condition) { return select(condition, Doubles(1.0), Doubles(0.0)); }

// One vector of lanes, with a number for each action. The rules turn a model's outputs, in place, into masses
// proportional to the probabilities, and return the masses' sum in the order of the actions.
struct Choices {
  Matrix<double> numbers;
  Matrix<const double> allowed;
  size_t count;

  Doubles operator[](size_t a) const { return load(numbers[a]); }
  Condition is_allowed(size_t a) const { return allowed ? load(allowed[a]) != 0.0 : Condition(true); }
  Doubles score(size_t a) const {
    return allowed ? select(is_allowed(a), (*this)[a], Doubles(-kInfinity)) : (*this)[a];
  }

  Doubles best() const {
    Doubles best = score(0);
    for (size_t a = 1; a < count; ++a) best = max(best, score(a));
    return best;
  }

  template <class F>
  RLFAST_INLINE Doubles assign(F mass) const {
    Doubles total(0.0);
    for (size_t a = 0; a < count; ++a) {
      const Doubles m = mass(a);
      store(numbers[a], m);
      total += m;
    }
    return total;
  }

  RLFAST_INLINE Doubles softmax() const {
    return assign([this, top = best()](size_t a) { return exp_nonpositive(score(a) - top); });
  }

  Doubles greedy(double epsilon, bool share_ties) const {
    const Doubles top = best();
    Doubles ties(0.0), options(0.0), found(0.0);
    for (size_t a = 0; a < count; ++a) ties += indicator(score(a) == top), options += indicator(is_allowed(a));
    const Doubles exploit = share_ties ? (1 - epsilon) / ties : Doubles(1.0), explore = epsilon / options;
    return assign([&](size_t a) {
      const Doubles wins = indicator(score(a) == top && found == 0.0);
      if (!share_ties) found += wins;
      return wins * exploit + indicator(is_allowed(a)) * explore + 0.0 * (*this)[a];  // NaN if the output overflowed
    });
  }

  // The first action whose running mass exceeds the threshold.
  RLFAST_INLINE Doubles pick(Doubles threshold) const {
    Doubles action(0.0), running(0.0);
    for (size_t a = 0; a + 1 < count; ++a) action += indicator((running += (*this)[a]) <= threshold);
    return action;
  }

  Doubles mass_of(Doubles action) const {
    Doubles mass(0.0);
    for (size_t a = 0; a < count; ++a) mass = select(action == static_cast<double>(a), (*this)[a], mass);
    return mass;
  }
};

class UniformDiscrete final : public Policy {
 public:
  explicit UniformDiscrete(size_t num_actions)
      : count_(static_cast<double>(num_actions)), log_prob_(-std::log(count_)) {}

  Tape tape(size_t) const override { return {}; }

  void act(const Situation& situation, ActionStreams& streams, Tape&, Matrix<double> actions,
           double* log_probs) const override {
    streams.uniform(situation.lanes, actions[0]);
    for_each_vector(situation.lanes, [&](size_t lane) {
      store(actions[0] + lane, xsimd::floor(load(actions[0] + lane) * count_));
      if (log_probs) store(log_probs + lane, Doubles(log_prob_));
    });
  }

 private:
  double count_, log_prob_;
};

class UniformBox final : public Policy {
 public:
  UniformBox(std::vector<double> low, std::vector<double> high) : low_(std::move(low)), high_(std::move(high)) {
    for (size_t k = 0; k < low_.size(); ++k) log_density_ -= std::log(high_[k] - low_[k]);
  }

  Tape tape(size_t) const override { return {}; }

  void act(const Situation& situation, ActionStreams& streams, Tape&, Matrix<double> actions,
           double* log_probs) const override {
    for (size_t k = 0; k < low_.size(); ++k) {
      streams.uniform(situation.lanes, actions[k]);
      for_each_vector(situation.lanes, [&](size_t lane) {
        store(actions[k] + lane, to_single(fma(load(actions[k] + lane), high_[k] - low_[k], low_[k])));
      });
    }
    if (log_probs) std::fill_n(log_probs, situation.lanes, log_density_);
  }

 private:
  std::vector<double> low_, high_;
  double log_density_ = 0;
};

}  // namespace

std::shared_ptr<Policy> make_uniform_policy(size_t num_actions) {
  return std::make_shared<UniformDiscrete>(num_actions);
}

std::shared_ptr<Policy> make_uniform_policy(std::vector<double> low, std::vector<double> high) {
  return std::make_shared<UniformBox>(std::move(low), std::move(high));
}

ModelPolicy::ModelPolicy(std::shared_ptr<const Function> function_, Rule rule, double epsilon)
    : function(std::move(function_)), rule_(rule), epsilon_(epsilon) {
  cost = function->model->cost + 0.4 * static_cast<double>(function->model->num_outputs);
}

// Runs the model, then calls f(lane, masses, their sum) for each vector of lanes.
template <class F>
void ModelPolicy::for_each_distribution(const Situation& situation, Tape& tape, F f) const {
  function->forward(situation.obs, situation.lanes, tape);
  Mask overflowed = 0;
  const auto apply = [&, all = Choices{tape.outputs, situation.allowed, function->model->num_outputs},
                      lanes = situation.lanes](auto rule) {
    for (size_t lane = 0; lane < lanes; lane += Doubles::size) {
      const Choices choices{all.numbers.from_lane(lane), all.allowed ? all.allowed.from_lane(lane) : all.allowed,
                            all.count};
      const Doubles total = rule(choices);
      if (const Mask bad = isnan(total).mask()) overflowed |= bad & first_lanes(std::min(lanes - lane, kMaxLanes));
      f(lane, choices, total);
    }
  };
  if (rule_ == Rule::kSoftmax) {
    apply([](const Choices& choices) { return choices.softmax(); });
  } else {
    apply([this](const Choices& choices) { return choices.greedy(epsilon_, rule_ == Rule::kGreedy); });
  }
  if (overflowed) fail<Diverged>("the model's outputs overflow: its weights are too large; lower the learning rate");
}

void ModelPolicy::act(const Situation& situation, ActionStreams& streams, Tape& tape, Matrix<double> actions,
                      double* log_probs) const {
  double* drawn = actions[0];
  streams.uniform(situation.lanes, drawn);
  for_each_distribution(situation, tape, [=](size_t lane, const Choices& masses, Doubles total) {
    const Doubles action = masses.pick(load(drawn + lane) * total);
    store(drawn + lane, action);
    if (log_probs) store(log_probs + lane, masses.mass_of(action) / total);
  });
  if (!log_probs) return;
  for_each_vector(situation.lanes, [=](size_t lane) { store(log_probs + lane, xsimd::log(load(log_probs + lane))); });
}

void ModelPolicy::probabilities(const Situation& situation, Tape& tape) const {
  for_each_distribution(situation, tape, [](size_t, const Choices& masses, Doubles total) {
    masses.assign([&](size_t a) { return masses[a] / total; });
  });
}

// ∂ ln π(action) / ∂ output_a = [a = action] - π_a, and ∂ H / ∂ output_a = -π_a (ln π_a + H).
void ModelPolicy::add_gradient(const Situation& situation, const double* actions, const double* advantages,
                               const double* bonuses, Tape& tape, Weights& gradient) const {
  const Situation whole{padded(situation.lanes), situation.obs, situation.allowed};
  for_each_distribution(whole, tape, [=](size_t lane, const Choices& masses, Doubles total) {
    const Doubles action = load(actions + lane), advantage = load(advantages + lane), scale = 1.0 / total;
    const auto surprise = [](Doubles p) { return -p * xsimd::log(max(p, Doubles(1e-300))); };
    Doubles entropy(0.0);
    for (size_t a = 0; bonuses && a < masses.count; ++a) entropy += surprise(masses[a] * scale);
    masses.assign([&](size_t a) {
      const Doubles p = masses[a] * scale, d = advantage * (indicator(action == static_cast<double>(a)) - p);
      return bonuses ? fma(load(bonuses + lane), surprise(p) - p * entropy, d) : d;
    });
  });
  function->backward(situation.obs, situation.lanes, tape, gradient);
}

}  // namespace rlfast

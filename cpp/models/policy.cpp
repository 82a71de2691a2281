#include "models/policy.hpp"

#include <limits>

#include "models/surrogate.hpp"

namespace rlfast {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct alignas(kCacheLine) Row : std::array<double, kMaxLanes> {
  Doubles at(size_t lane) const { return load(data() + lane); }
};

Doubles indicator(Condition<Doubles> condition) { return select(condition, Doubles(1.0), Doubles(0.0)); }

// Up to 64 lanes, with a number for each action. The rules turn a model's outputs, in place, into masses proportional
// to the probabilities. They work a row at a time: a short loop's turns overlap, and a long one's wait for each other.
struct Choices {
  Matrix<double> numbers;
  Matrix<const double> allowed;
  size_t count, lanes;

  Doubles at(size_t a, size_t lane) const { return load(numbers[a] + lane); }
  Doubles is_allowed(size_t a, size_t lane) const { return allowed ? load(allowed[a] + lane) : Doubles(1.0); }

  // row[lane] = f(lane)
  template <class F>
  void fill(double* row, F f) const {
    for_each_vector(lanes, [=](size_t lane) { store(row + lane, f(lane)); });
  }

  // x = start(lane), and then x = f(x, a, lane) for each action from `first` on.
  template <class Start, class F>
  Row fold(size_t first, Start start, F f) const {
    Row x;
    fill(x.data(), start);
    for (size_t a = first; a < count; ++a) fill(x.data(), [&](size_t lane) { return f(x.at(lane), a, lane); });
    return x;
  }

  // Σ_a f(a, lane)
  template <class F>
  Row sum(F f) const {
    return fold(
        1, [&](size_t lane) { return f(0, lane); }, [&](Doubles x, size_t a, size_t lane) { return x + f(a, lane); });
  }

  Row total() const {
    return sum([this](size_t a, size_t lane) { return at(a, lane); });
  }

  // Actions that are not allowed get -∞ on the way.
  Row best() const {
    for (size_t a = 0; allowed && a < count; ++a) {
      fill(numbers[a],
           [&](size_t lane) { return select(is_allowed(a, lane) > 0.0, at(a, lane), Doubles(-kInfinity)); });
    }
    return fold(
        1, [this](size_t lane) { return at(0, lane); },
        [this](Doubles x, size_t a, size_t lane) { return max(x, at(a, lane)); });
  }

  // The best action's mass is 1, so its turn at the exponential goes to action 0.
  void softmax() const {
    const Row top = best();
    const auto one = [&](size_t lane) { return fma(top.at(lane), 0.0, 1.0); };  // NaN if an output overflowed
    const Row first = fold(1, one, [&](Doubles mass, size_t a, size_t lane) {
      const auto is_best = at(a, lane) == top.at(lane);
      const Doubles power = exponential(select(is_best, at(0, lane), at(a, lane)) - top.at(lane));
      store(numbers[a] + lane, select(is_best, one(lane), power));
      return select(is_best, power, mass);
    });
    fill(numbers[0], [&](size_t lane) { return first.at(lane); });
  }

  void greedy(double epsilon, bool share_ties) const {
    const Row top = best();
    const Row winners = fold(
        0, [](size_t) { return Doubles(0.0); },
        [&](Doubles found, size_t a, size_t lane) {
          const Doubles lead = at(a, lane) - top.at(lane);  // NaN if an output overflowed
          const Doubles wins = select(lead < 0.0, Doubles(0.0), lead + (share_ties ? Doubles(1.0) : 1.0 - found));
          store(numbers[a] + lane, wins);
          return found + wins;
        });
    if (epsilon == 0) return;
    const Row options = sum([this](size_t a, size_t lane) { return is_allowed(a, lane); });
    for (size_t a = 0; a < count; ++a) {
      fill(numbers[a], [&](size_t lane) {
        return (1 - epsilon) * options.at(lane) * at(a, lane) + epsilon * winners.at(lane) * is_allowed(a, lane);
      });
    }
  }

  // The last action whose running mass starts at or below the threshold. One with no mass is never last.
  Row pick(const double* uniforms, const Row& total) const {
    Row running;
    fill(running.data(), [this](size_t lane) { return at(0, lane); });
    return fold(
        1, [](size_t) { return Doubles(0.0); },
        [&](Doubles action, size_t a, size_t lane) {
          const Doubles before = running.at(lane);
          store(running.data() + lane, before + at(a, lane));
          return action + indicator(load(uniforms + lane) * total.at(lane) >= before);
        });
  }
};

}  // namespace

ModelPolicy::ModelPolicy(std::shared_ptr<const Function> function_, Rule rule, double epsilon)
    : LearnedPolicy(std::move(function_)), rule_(rule), epsilon_(epsilon) {
  cost = function->model->cost + 0.4 * static_cast<double>(function->model->num_outputs);
}

// Runs the model, then calls f(first lane, masses, their sum) for up to 64 lanes at a time.
template <class F>
void ModelPolicy::for_each_distribution(const Situation& situation, Tape& tape, F f) const {
  function->forward(situation.obs, situation.lanes, tape);
  for (size_t first = 0; first < situation.lanes; first += kMaxLanes) {
    const Choices choices{tape.outputs.from_lane(first),
                          situation.allowed ? situation.allowed.from_lane(first) : situation.allowed,
                          function->model->num_outputs, std::min(kMaxLanes, situation.lanes - first)};
    rule_ == Rule::kSoftmax ? choices.softmax() : choices.greedy(epsilon_, rule_ == Rule::kGreedy);
    const Row total = choices.total();
    Mask sound = 0;
    for_each_vector(choices.lanes, [&](size_t lane) { sound |= (total.at(lane) > 0.0).mask() << lane; });
    if (~sound & first_lanes(choices.lanes)) fail_overflow();
    f(first, choices, total);
  }
}

RLFAST_KERNEL void ModelPolicy::act(const Situation& situation, ActionStreams& streams, Tape& tape,
                                    Matrix<double> actions, double* log_probs) const {
  double* drawn = actions[0];
  streams.uniform(situation.lanes, drawn);
  for_each_distribution(situation, tape, [=](size_t, const Choices& masses, const Row& total) {
    const Row action = masses.pick(drawn, total);
    masses.fill(drawn, [&](size_t lane) { return action.at(lane); });
    if (!log_probs) return;
    const Row mass = masses.sum([&](size_t a, size_t lane) {
      return indicator(action.at(lane) == static_cast<double>(a)) * masses.at(a, lane);
    });
    masses.fill(log_probs, [&](size_t lane) { return xsimd::log(mass.at(lane) / total.at(lane)); });
  });
}

RLFAST_KERNEL void ModelPolicy::probabilities(const Situation& situation, Tape& tape) const {
  for_each_distribution(situation, tape, [](size_t, const Choices& masses, const Row& total) {
    for (size_t a = 0; a < masses.count; ++a) {
      masses.fill(masses.numbers[a], [&](size_t lane) { return masses.at(a, lane) / total.at(lane); });
    }
  });
}

double ModelPolicy::likelihood(const Situation& situation, Matrix<const double> actions, Tape& tape) const {
  probabilities(situation, tape);
  return tape.outputs[to_index(actions[0][0])][0];
}

// ∂ ln π(action) / ∂ output_a = [a = action] - π_a, and ∂ H / ∂ output_a = -π_a (ln π_a + H).
RLFAST_KERNEL double ModelPolicy::add_gradient(const Situation& situation, Matrix<const double> actions,
                                               const Pull& pull, Tape& tape, Weights& gradient) const {
  double objective = 0;
  for_each_distribution(
      situation, tape, [&, taken = actions[0]](size_t first, const Choices& masses, const Row& total) {
        Row scale, slopes;
        masses.fill(scale.data(), [&](size_t lane) { return 1.0 / total.at(lane); });
        const auto p = [&](size_t a, size_t lane) { return masses.at(a, lane) * scale.at(lane); };
        const auto is_taken = [&, row = taken + first](size_t a, size_t lane) {
          return indicator(load(row + lane) == from_index(a));
        };
        const auto log_of = [](Doubles chance) { return xsimd::log(max(chance, Doubles(1e-300))); };
        const double* slope = pull.advantages + first;
        if (pull.old_log_probs) {
          const Row chance = masses.sum([&](size_t a, size_t lane) { return is_taken(a, lane) * p(a, lane); });
          masses.fill(slopes.data(), [&](size_t lane) {
            Doubles advantage = load(slope + lane);
            objective +=
                sum_within(masses.lanes - lane, surrogate(pull, first + lane, log_of(chance.at(lane)), advantage));
            return advantage;
          });
          slope = slopes.data();
        }
        const auto score = [&, slope](size_t a, size_t lane) {
          return load(slope + lane) * (is_taken(a, lane) - p(a, lane));
        };
        const auto assign = [&](auto d) {
          for (size_t a = 0; a < masses.count; ++a)
            masses.fill(masses.numbers[a], [&](size_t lane) { return d(a, lane); });
        };
        if (!pull.bonuses) return assign(score);
        const auto surprise = [&](size_t a, size_t lane) { return -p(a, lane) * log_of(p(a, lane)); };
        const Row entropy = masses.sum(surprise);
        for (size_t lane = 0; pull.old_log_probs && lane < masses.lanes; ++lane)
          objective += pull.bonuses[first + lane] * entropy[lane];
        assign([&](size_t a, size_t lane) {
          return fma(load(pull.bonuses + first + lane), surprise(a, lane) - p(a, lane) * entropy.at(lane),
                     score(a, lane));
        });
      });
  backward(situation.lanes, tape, gradient);
  return objective;
}

void LearnedPolicy::backward(size_t lanes, Tape& tape, Weights& gradient) const {
  for (size_t a = 0; a < function->model->num_outputs; ++a)
    std::fill(tape.outputs[a] + lanes, tape.outputs[a] + padded(lanes), 0.0);
  function->backward(lanes, tape, gradient);
}

std::shared_ptr<LearnedPolicy> make_learned_policy(std::shared_ptr<const Function> function) {
  if (function->model->mean) return make_gaussian(std::move(function), false);
  return std::make_shared<ModelPolicy>(std::move(function), Rule::kSoftmax);
}

}  // namespace rlfast

// Continuous actions: a = mean(s) + exp(log_std) ξ, with ξ from N(0, 1) in each dimension.
#include "models/estimate.hpp"
#include "models/surrogate.hpp"

namespace rlfast {
namespace {

const double kLogRootTwoPi = std::log(2 * kPi) / 2;

// The mean's model with log_std after its weights, and as more outputs after its own.
class WithSpread final : public Model {
 public:
  explicit WithSpread(std::shared_ptr<const Model> model) : size_(model->num_outputs) {
    mean = std::move(model);
    features = mean->features, cost = mean->cost;
    num_outputs = 2 * size_, num_weights = mean->num_weights + size_;
  }

  Weights zeros() const override {
    Weights weights = mean->zeros();
    std::visit([this](auto& w) { w.resize(num_weights); }, weights);
    return weights;
  }

  Tape tape(size_t lanes) const override {
    Tape tape = mean->tape(lanes);
    tape.outputs = {num_outputs, lanes};
    return tape;
  }

  void forward(const Weights& weights, Matrix<const double> obs, size_t lanes, Tape& tape) const override {
    mean->forward(weights, obs, lanes, tape);
    for (size_t k = 0; k < size_; ++k) {
      std::visit([&](const auto& w) { std::fill_n(tape.outputs[size_ + k], padded(lanes), w[mean->num_weights + k]); },
                 weights);
    }
  }

  void backward(const Weights& weights, size_t lanes, Tape& tape, Weights& gradient) const override {
    for (size_t k = 0; k < size_; ++k) {
      const double sum = std::accumulate(tape.outputs[size_ + k], tape.outputs[size_ + k] + lanes, 0.0);
      std::visit([&]<class T>(Buffer<T>& g) { g[mean->num_weights + k] += static_cast<T>(sum); }, gradient);
    }
    mean->backward(weights, lanes, tape, gradient);
  }

  std::unique_ptr<Estimate> estimate(const Function& function, bool traced) const override {
    return mean->estimate({mean, function.weights}, traced);
  }

 private:
  size_t size_;
};

class Gaussian final : public LearnedPolicy {
 public:
  Gaussian(std::shared_ptr<const Function> function_, bool deterministic)
      : LearnedPolicy(std::move(function_)), size_(function->model->num_outputs / 2), deterministic_(deterministic) {
    cost = function->model->cost + 5 * from_index(size_);
  }

  RLFAST_KERNEL void act(const Situation& situation, ActionStreams& streams, Tape& tape, Matrix<double> actions,
                         double* log_probs) const override {
    function->forward(situation.obs, situation.lanes, tape);
    for (size_t k = 0; k < size_; ++k) {
      alignas(kCacheLine) double turns[kMaxLanes];
      streams.uniform(situation.lanes, actions[k]), streams.uniform(situation.lanes, turns);
      for_each_vector(situation.lanes, [&](size_t lane) {
        const Doubles noise = deterministic_ ? Doubles(0.0) : normal(load(actions[k] + lane), load(turns + lane));
        store(actions[k] + lane,
              to_single(fma(noise, exponential(log_std(tape, k, lane)), load(tape.outputs[k] + lane))));
      });
      if (!std::all_of(actions[k], actions[k] + situation.lanes, [](double a) { return std::isfinite(a); }))
        fail_overflow();
    }
    if (log_probs)
      for_each_vector(situation.lanes, [&](size_t lane) { store(log_probs + lane, log_prob(tape, actions, lane)); });
  }

  double likelihood(const Situation& situation, Matrix<const double> actions, Tape& tape) const override {
    function->forward(situation.obs, situation.lanes, tape);
    return std::exp(log_prob(tape, actions, 0).get(0));
  }

  // With ξ = (a - mean) / std: ∂ ln π / ∂ mean = ξ / std, ∂ ln π / ∂ log_std = ξ² - 1, and ∂ H / ∂ log_std = 1.
  RLFAST_KERNEL double add_gradient(const Situation& situation, Matrix<const double> actions, const Pull& pull,
                                    Tape& tape, Weights& gradient) const override {
    function->forward(situation.obs, situation.lanes, tape);
    double objective = 0;
    for_each_vector(situation.lanes, [&](size_t lane) {
      const Doubles bonus = pull.bonuses ? load(pull.bonuses + lane) : Doubles(0.0);
      Doubles slope = load(pull.advantages + lane);
      if (pull.old_log_probs) {
        Doubles entropy(from_index(size_) * (kLogRootTwoPi + 0.5));
        for (size_t k = 0; k < size_; ++k) entropy += log_std(tape, k, lane);
        objective += sum_within(situation.lanes - lane,
                                fma(bonus, entropy, surrogate(pull, lane, log_prob(tape, actions, lane), slope)));
      }
      for (size_t k = 0; k < size_; ++k) {
        const Doubles sharpness = exponential(-log_std(tape, k, lane));
        const Doubles noise = (load(actions[k] + lane) - load(tape.outputs[k] + lane)) * sharpness;
        store(tape.outputs[k] + lane, slope * noise * sharpness);
        store(tape.outputs[size_ + k] + lane, fma(slope, fma(noise, noise, -1.0), bonus));
      }
    });
    backward(situation.lanes, tape, gradient);
    return objective;
  }

 private:
  Doubles log_std(const Tape& tape, size_t k, size_t lane) const {
    return clamp(load(tape.outputs[size_ + k] + lane), -300.0, 300.0);
  }

  Doubles log_prob(const Tape& tape, Matrix<const double> actions, size_t lane) const {
    Doubles sum(-from_index(size_) * kLogRootTwoPi);
    for (size_t k = 0; k < size_; ++k) {
      const Doubles noise =
          (load(actions[k] + lane) - load(tape.outputs[k] + lane)) * exponential(-log_std(tape, k, lane));
      sum -= fma(0.5 * noise, noise, log_std(tape, k, lane));
    }
    return sum;
  }

  size_t size_;
  bool deterministic_;
};

}  // namespace

std::shared_ptr<Model> with_spread(std::shared_ptr<const Model> mean) {
  return std::make_shared<WithSpread>(std::move(mean));
}

std::shared_ptr<LearnedPolicy> make_gaussian(std::shared_ptr<const Function> function, bool deterministic) {
  return std::make_shared<Gaussian>(std::move(function), deterministic);
}

}  // namespace rlfast

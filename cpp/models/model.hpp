// A model maps a batch of observations to outputs: one value, or one number per action. It describes the
// architecture only. Its weights are one flat vector, in PyTorch's order.
#pragma once

#include <memory>
#include <variant>

#include "models/features.hpp"
#include "runtime/elements.hpp"

namespace rlfast {

// float64 for linear models, float32 for networks. Gradients and moments have the same type and order.
using Weights = std::variant<Buffer<float>, Buffer<double>>;

// One thread's scratch space: what forward computes and backward needs.
struct Tape {
  Table<double> outputs;
  Table<float> activations;
  Encoded inputs;
  Table<float> transposed = {};
};

class Estimate;
struct Function;

class Model {
 public:
  virtual ~Model() = default;

  virtual Weights zeros() const = 0;
  virtual Tape tape(size_t lanes) const = 0;

  // Writes tape.outputs.
  virtual void forward(const Weights& weights, Matrix<const double> obs, size_t lanes, Tape& tape) const = 0;

  // Adds Σ_lanes d · ∇outputs to `gradient`. The caller has run forward, and has replaced tape.outputs by d, which is
  // zero in the padding. Uses up the tape.
  virtual void backward(const Weights& weights, size_t lanes, Tape& tape, Weights& gradient) const = 0;

  // The same function, in the form that learns one step at a time.
  virtual std::unique_ptr<Estimate> estimate(const Function& function, bool traced) const = 0;

  FeaturesPtr features;
  std::shared_ptr<const Model> mean;  // of a Gaussian policy's model, which adds log_std to it
  bool is_linear = false;
  size_t num_outputs = 0, num_weights = 0;
  double cost = 0;  // of one lane's forward pass, in rough nanoseconds
};

enum class Activation { kRelu, kTanh };

std::shared_ptr<Model> make_linear(FeaturesPtr features, size_t num_outputs);
std::shared_ptr<Model> make_mlp(FeaturesPtr features, const std::vector<size_t>& hidden, size_t num_outputs,
                                Activation activation);

std::shared_ptr<Model> with_spread(std::shared_ptr<const Model> mean);

// A model with its weights.
struct Function {
  void forward(Matrix<const double> obs, size_t lanes, Tape& tape) const { model->forward(weights, obs, lanes, tape); }
  void backward(size_t lanes, Tape& tape, Weights& gradient) const { model->backward(weights, lanes, tape, gradient); }

  std::shared_ptr<const Model> model;
  Weights weights;
};

}  // namespace rlfast

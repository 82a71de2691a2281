// outputs = W (obs, 1), with W of shape [outputs, obs_size + 1].
#include "models/dense.hpp"
#include "models/model.hpp"

namespace rlfast {
namespace {

class Linear final : public Model {
 public:
  Linear(size_t inputs, size_t outputs) {
    obs_size = inputs;
    num_outputs = outputs;
    num_weights = outputs * (inputs + 1);
    cost = static_cast<double>(num_weights) / 16;
  }

  Weights zeros() const override { return Buffer<double>(num_weights); }

  Tape tape(size_t lanes) const override { return {{num_outputs, lanes}, {}}; }

  void forward(const Weights& weights, Matrix<const double> obs, size_t lanes, Tape& tape) const override {
    const Strided<const double> w{std::get<Buffer<double>>(weights).data(), obs_size + 1, 1};
    multiply(
        w, num_outputs, obs_size, obs, lanes, tape.outputs, [w, last = obs_size](size_t row) { return w(row, last); },
        [](Doubles sum, Doubles) { return sum; });
  }

  void backward(const Weights&, Matrix<const double> obs, size_t lanes, Tape& tape, Weights& gradient) const override {
    double* g = std::get<Buffer<double>>(gradient).data();
    add_outer<double>(tape.outputs, num_outputs, obs, obs_size, lanes, {g, obs_size + 1, 1});
    add_row_sums<double>(tape.outputs, num_outputs, lanes, g + obs_size, obs_size + 1);
  }
};

}  // namespace

std::shared_ptr<Model> make_linear(size_t obs_size, size_t num_outputs) {
  return std::make_shared<Linear>(obs_size, num_outputs);
}

}  // namespace rlfast

// A float32 network of dense layers, with an activation after each but the last.
#include <functional>

#include "models/dense.hpp"
#include "models/model.hpp"
#include "runtime/errors.hpp"
#include "runtime/math.hpp"

namespace rlfast {
namespace {

// Each gives y = f(x), and d f'(x) from y.
struct Relu {
  static constexpr double kCost = 0.02;
  static Floats apply(Floats x) { return max(x, Floats(0.0f)); }
  static Floats back(Floats d, Floats y) { return select(y > 0.0f, d, Floats(0.0f)); }
};

struct Tanh {
  static constexpr double kCost = 0.12;
  static Floats apply(Floats x) { return tanh(x); }
  static Floats back(Floats d, Floats y) { return d * fma(-y, y, 1.0f); }
};

template <class From, class To, class F = std::identity>
RLFAST_KERNEL void convert_rows(Matrix<From> from, size_t rows, size_t lanes, Matrix<To> to, F f = {}) {
  for (size_t row = 0; row < rows; ++row) {
    for_each_vector<float>(lanes, [=](size_t lane) {
      To converted[Floats::size];
      for (size_t i = 0; i < Floats::size; ++i) converted[i] = static_cast<To>(from[row][lane + i]);
      for_each_vector<To>(Floats::size, [&](size_t i) { store(to[row] + lane + i, f(load(converted + i))); });
    });
  }
}

template <class Unit>
class Mlp final : public Model {
 public:
  Mlp(size_t inputs, std::vector<size_t> widths, size_t outputs) {
    obs_size = inputs;
    num_outputs = outputs;
    widths.push_back(outputs);
    for (const size_t width : widths) {
      layers_.push_back({inputs, width, num_weights, num_weights + inputs * width, rows_, rows_ + inputs});
      num_weights += (inputs + 1) * width;
      rows_ += inputs;
      inputs = width;
    }
    rows_ += outputs;
    cost = static_cast<double>(num_weights) / 80 + static_cast<double>(rows_) * Unit::kCost;
  }

  Weights zeros() const override { return Buffer<float>(num_weights); }

  Tape tape(size_t lanes) const override {
    require_memory(static_cast<double>(rows_ * padded(lanes) * sizeof(float)), "hidden");
    return {{num_outputs, lanes}, {rows_, lanes}};
  }

  void forward(const Weights& weights, Matrix<const double> obs, size_t lanes, Tape& tape) const override {
    const float* w = std::get<Buffer<float>>(weights).data();
    const Matrix<float> a = tape.activations;
    const auto dense = [&](const Layer& layer, auto finish) {
      multiply<float>(
          {w + layer.weight, layer.inputs, 1}, layer.outputs, layer.inputs, a.from_row(layer.in), lanes,
          a.from_row(layer.out), [bias = w + layer.bias](size_t row) { return bias[row]; }, finish);
    };
    convert_rows(obs, obs_size, lanes, a);
    for (size_t l = 0; l + 1 < layers_.size(); ++l) dense(layers_[l], [](Floats x, Floats) { return Unit::apply(x); });
    dense(layers_.back(), [](Floats x, Floats) { return x; });
    convert_rows(a.from_row(layers_.back().out), num_outputs, lanes, tape.outputs);
  }

  // Each layer's error takes the place of its activations, which are not needed again.
  void backward(const Weights& weights, Matrix<const double>, size_t lanes, Tape& tape,
                Weights& gradient) const override {
    const float* w = std::get<Buffer<float>>(weights).data();
    float* g = std::get<Buffer<float>>(gradient).data();
    const Matrix<float> a = tape.activations;
    convert_rows(tape.outputs, num_outputs, lanes, a.from_row(layers_.back().out),
                 [](Floats d) { return flush(d, 1e-25f); });
    for (size_t l = layers_.size(); l--;) {
      const Layer& layer = layers_[l];
      const Matrix<float> error = a.from_row(layer.out), input = a.from_row(layer.in);
      add_outer<float>(error, layer.outputs, input, layer.inputs, lanes, {g + layer.weight, layer.inputs, 1});
      add_row_sums<float>(error, layer.outputs, lanes, g + layer.bias, 1);
      if (l == 0) break;
      multiply<float>(
          {w + layer.weight, 1, layer.inputs}, layer.inputs, layer.outputs, error, lanes, input,
          [](size_t) { return 0.0f; }, [](Floats d, Floats y) { return Unit::back(d, y); });
    }
  }

 private:
  struct Layer {
    size_t inputs, outputs;
    size_t weight, bias;  // offsets into the weights
    size_t in, out;       // rows of the activations
  };
  std::vector<Layer> layers_;
  size_t rows_ = 0;
};

}  // namespace

std::shared_ptr<Model> make_mlp(size_t obs_size, const std::vector<size_t>& hidden, size_t num_outputs,
                                Activation activation) {
  if (activation == Activation::kRelu) return std::make_shared<Mlp<Relu>>(obs_size, hidden, num_outputs);
  return std::make_shared<Mlp<Tanh>>(obs_size, hidden, num_outputs);
}

}  // namespace rlfast

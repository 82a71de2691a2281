// Linear in dense features: of the state, with a row of weights for each output, or of the pair, with one row.
#pragma once

#include "models/estimate.hpp"
#include "runtime/math.hpp"

namespace rlfast {

class DenseEstimate final : public Estimate {
 public:
  DenseEstimate(const Function& function, bool traced)
      : features_(function.model->features),
        outputs_(function.model->num_outputs),
        size_(features_->size),
        stride_(features_->stride()),
        weight_step_(features_->copies > 1 ? 0 : stride_),
        feature_step_(stride_ - weight_step_),
        w_(function.model->num_weights / size_ * stride_),
        z_(traced ? w_.size() : 0),
        values_(padded(outputs_)),
        scratch_(2 * stride_),
        used_(scratch_.data()),
        spare_(used_ + stride_) {
    set_weights(function.weights);
  }

  void look(Matrix<const double> obs) override {
    std::swap(used_, spare_);
    now_ = std::exchange(next_, features_->dense(obs, used_));
  }

  // For features that are a table.
  void look(size_t state) { now_ = std::exchange(next_, features_->table + state * features_->copies * stride_); }

  const double* next_values() override {
    for (size_t first = 0; first < outputs_; first += Doubles::size) {
      Doubles sums[Doubles::size];
      unrolled<Doubles::size>([&](size_t j) { sums[j] = first + j < outputs_ ? products(w_, next_, first + j) : 0.0; });
      store(&values_[first], xsimd::haddp(sums));
    }
    return values_.data();
  }

  double next_value() override { return sum_of(products(w_, next_, 0)); }
  double value(size_t a) override { return sum_of(products(w_, now_, a)); }

  void add(size_t a, double step) override {
    require_bounded(step);
    change(w_, a, [step](Doubles w, Doubles x) { return fma(x, step, w); });
  }

  void decay(double factor) override {
    for_each_vector(z_.size(), [=, z = z_.data()](size_t i) { store(z + i, flush(load(z + i) * factor, 1e-100)); });
    largest_ *= factor;
  }

  void mark(size_t a, double amount) override {
    change(z_, a, [amount](Doubles z, Doubles x) { return fma(x, amount, z); });
    largest_ += std::abs(amount);
  }

  void replace(size_t a) override {
    change(z_, a, [](Doubles z, Doubles x) { return select(x == 0.0, z, x); });
    largest_ += 1;
  }

  double trace_along(size_t a) const override { return sum_of(products(z_, now_, a)); }

  void follow(double step) override {
    require_bounded(step * largest_);
    for_each_vector(z_.size(),
                    [=, w = w_.data(), z = z_.data()](size_t i) { store(w + i, fma(load(z + i), step, load(w + i))); });
  }

  Weights weights() const override {
    Buffer<double> packed(count());
    for (size_t i = 0; i < count(); ++i) packed[i] = w_[place(i)];
    return packed;
  }

  void set_weights(const Weights& weights) override {
    for (size_t i = 0; i < count(); ++i) w_[place(i)] = std::get<Buffer<double>>(weights)[i];
  }

  void visit(Archive& archive, const std::string& prefix) override {
    archive.field(prefix + "weights", count(), [&](size_t i) -> auto& { return w_[place(i)]; });
    if (z_.empty()) return;
    archive.field(prefix + "trace", count(), [&](size_t i) -> auto& { return z_[place(i)]; });
    archive.number(prefix + "trace_largest", largest_);
  }

 private:
  size_t count() const { return w_.size() / stride_ * size_; }
  size_t place(size_t i) const { return i / size_ * stride_ + i % size_; }

  // Partial sums of the dot product for output a.
  RLFAST_INLINE Doubles products(const Buffer<double>& rows, const double* x, size_t a) const {
    const double* row = &rows[a * weight_step_];
    x += a * feature_step_;
    Doubles sum = load(row) * load(x);
    for (size_t i = Doubles::size; i < size_; i += Doubles::size) sum = fma(load(row + i), load(x + i), sum);
    return sum;
  }

  template <class F>
  RLFAST_INLINE void change(Buffer<double>& rows, size_t a, F f) {
    double* row = &rows[a * weight_step_];
    const double* x = now_ + a * feature_step_;
    for (size_t i = 0, size = size_; i < size; i += Doubles::size) store(row + i, f(load(row + i), load(x + i)));
  }

  FeaturesPtr features_;
  size_t outputs_, size_, stride_;
  size_t weight_step_, feature_step_;  // from one output to the next
  Buffer<double> w_, z_, values_, scratch_;
  double *used_, *spare_;
  const double *now_ = nullptr, *next_ = nullptr;
  double largest_ = 0;  // at least every |z|, in units of the largest feature
};

}  // namespace rlfast

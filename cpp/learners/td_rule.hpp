// The TD target of every value method, and the choices among actions that go into it.
#pragma once

#include <limits>

#include "runtime/simd.hpp"

namespace rlfast {

// A time limit still bootstraps. Only termination does not.
constexpr double discount_after(bool terminated, double gamma) { return terminated ? 0 : gamma; }

// The methods differ in `next`: v(s'), q(s', a'), Σ π q(s', ·) or max q(s', ·).
constexpr double td_target(double reward, double discount, double next) { return reward + discount * next; }

// The actions that are allowed in one state, and ε-greedy choices among them. Each q has room for whole vectors.
class Options {
 public:
  explicit Options(size_t actions) : actions_(actions), count_(actions), penalties_(padded(actions), -kInfinity) {
    std::fill_n(penalties_.begin(), actions, 0.0);
  }

  bool restricted() const { return count_ != actions_; }

  // From lane 0. Null allows all.
  void restrict_to(Matrix<const double> allowed) {
    count_ = 0;
    for (size_t a = 0; a < actions_; ++a) {
      const bool open = !allowed || allowed[a][0] > 0;
      penalties_[a] = open ? 0 : -kInfinity;
      count_ += open;
    }
  }

  RLFAST_INLINE double best(const double* q) const {
    Doubles top = at(q, 0);
    for (size_t a = Doubles::size; a < actions_; a += Doubles::size) top = max(top, at(q, a));
    return largest(top);
  }

  // The value of the ε-greedy policy.
  double expected(const double* q, double epsilon) const {
    double sum = 0;
    for (size_t a = 0; a < actions_; ++a) sum += penalties_[a] == 0 ? q[a] : 0;
    return (1 - epsilon) * best(q) + epsilon * sum / from_index(count_);
  }

  // A draw u below ε picks among all that are allowed, and any other among the tied best.
  RLFAST_INLINE size_t choose(const double* q, double epsilon, double u) const {
    if (u < epsilon) return count_ == actions_ ? nth(u / epsilon, count_) : pick(q, -kInfinity, u / epsilon);
    const double top = best(q);
    Mask ties = 0;
    for (size_t a = 0; a < std::min(actions_, kMaxLanes); a += Doubles::size) ties |= (at(q, a) == top).mask() << a;
    if (std::has_single_bit(ties) && actions_ <= kMaxLanes && top > -kInfinity) [[likely]] {
      return static_cast<size_t>(std::countr_zero(ties));
    }
    return pick(q, top, (u - epsilon) / (1 - epsilon));
  }

 private:
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  RLFAST_INLINE Doubles at(const double* q, size_t a) const { return load(q + a) + load(&penalties_[a]); }

  static size_t nth(double u, size_t count) { return std::min(to_index(u * from_index(count)), count - 1); }

  // Uniformly among the allowed actions whose value is not below `least`. Even a NaN leaves one.
  [[gnu::noinline]] size_t pick(const double* q, double least, double u) const {
    const auto qualifies = [&](size_t a) { return penalties_[a] == 0 && !(q[a] < least); };
    size_t count = 0, action = 0;
    for (size_t a = 0; a < actions_; ++a) count += qualifies(a);
    for (size_t a = 0, seen = 0, wanted = nth(u, count); a + 1 < actions_; ++a)
      action += (seen += qualifies(a)) <= wanted;
    return action;
  }

  size_t actions_, count_;
  Buffer<double> penalties_;  // 0 if the action is allowed, and otherwise -∞, as in the padding
};

}  // namespace rlfast

#include "replay/sum_tree.hpp"

#include "runtime/simd.hpp"

namespace rlfast {

SumTree::SumTree(size_t slots) {
  for (size_t nodes = slots;; nodes = ceil_div(nodes, kFan)) {
    sums_.emplace_back(ceil_div(nodes, kFan) * kFan);
    maxima_.emplace_back(sums_.size() == 1 ? 0 : sums_.back().size());
    if (nodes == 1 && sums_.size() > 1) break;
  }
}

RLFAST_KERNEL void SumTree::refresh(std::span<size_t> slots) {
  for (size_t level = 1; level < sums_.size(); ++level) {
    const double *sums = sums_[level - 1].data(), *maxima = level == 1 ? sums : maxima_[level - 1].data();
    const auto recompute = [=, to_sums = sums_[level].data(), to_maxima = maxima_[level].data()](size_t node) {
      Doubles sum = load(sums + node * kFan), top = load(maxima + node * kFan);
      for (size_t i = Doubles::size; i < kFan; i += Doubles::size) {
        sum += load(sums + node * kFan + i), top = max(top, load(maxima + node * kFan + i));
      }
      to_sums[node] = sum_of(sum), to_maxima[node] = rlfast::largest(top);
    };
    const size_t nodes = sums_[level - 1].size() / kFan;
    if (nodes <= slots.size()) {
      for (size_t node = 0; node < nodes; ++node) recompute(node);
    } else {
      for (size_t& slot : slots) recompute(slot /= kFan);
    }
  }
}

void SumTree::find(std::span<double> draws, size_t* slots) const {
  for (size_t i = 0; i < draws.size(); ++i) draws[i] *= total(), slots[i] = 0;
  for (size_t level = sums_.size() - 1; level--;) {
    const double *nodes = sums_[level].data(), *below = level ? sums_[level - 1].data() : nullptr;
    for (size_t i = 0; i < draws.size(); ++i) {
      // Three halvings, with no branch that depends on the draw.
      const double* c = nodes + slots[i] * kFan;
      const double half = (c[0] + c[1]) + (c[2] + c[3]);
      double rest = draws[i];
      size_t child = 0;
      const auto halve = [&](double left, size_t width) {
        const bool right = rest >= left;
        rest -= std::bit_cast<double>(std::bit_cast<uint64_t>(left) & -uint64_t{right}), child += right * width;
      };
      halve(half, 4);
      halve(c[child] + c[child + 1], 2);
      halve(c[child], 1);
      while (c[child] == 0) child = (child + kFan - 1) % kFan;  // rounding went past the last one with mass
      draws[i] = rest, slots[i] = slots[i] * kFan + child;
      if (below) __builtin_prefetch(below + slots[i] * kFan);
    }
  }
}

}  // namespace rlfast

// Draws n-step transitions from a ring, with replacement: uniformly, or in proportion to priority^α.
#pragma once

#include <optional>

#include "replay/ring.hpp"
#include "replay/sum_tree.hpp"

namespace rlfast {

// Where a sample goes. Each array has an entry for each row.
struct Sample {
  Arrays obs, actions, next_obs;
  float *rewards, *weights;
  float* discounts;  // γ^k for the k rewards summed, or 0 after termination
  bool *terminated, *next_allowed;
  int64_t* ids;
};

class Replay {
 public:
  struct Settings {
    size_t capacity;
    double gamma;
    std::optional<double> alpha;  // if rows have priorities
  };

  Replay(RowFormat format, const Settings& settings, uint64_t key);

  // As Ring::add. A new row has the largest priority now stored.
  void add(const Rows& rows, size_t steps, size_t instances, bool skip_resets, size_t first_instance = 0);

  // A weight is (N P(row))^-β over the largest in the sample.
  void sample(size_t count, size_t n_step, double beta, const Sample& out);

  // Ignores rows that have been overwritten. Throws, and changes nothing, for an id never given or a bad priority.
  void set_priorities(std::span<const int64_t> ids, const double* priorities);

  void visit(Archive& archive);

  Ring ring;

 private:
  void draw(std::span<size_t> slots);
  void gather(std::span<const size_t> slots, size_t n_step, size_t first, const Sample& out) const;

  Settings settings_;
  std::array<uint64_t, 2> rng_;
  std::optional<SumTree> tree_;
  std::vector<size_t> slots_;
  Buffer<double> numbers_;
};

}  // namespace rlfast

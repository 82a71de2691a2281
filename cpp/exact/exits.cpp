// Searches backwards through a table, in time proportional to its size.
#include <numeric>

#include "exact/bellman.hpp"

namespace rlfast {
namespace {

// For each state, the rows that may lead to it without ending the episode.
class Predecessors {
 public:
  explicit Predecessors(const Finite& mdp) : offsets_(mdp.num_states + 2), rows_(mdp.successors.size()) {
    for (size_t i = 0; i < rows_.size(); ++i) offsets_[mdp.successors[i] + 2] += !mdp.ends[i];
    std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
    for (uint32_t row = 0, i = 0; i < rows_.size(); ++i) {
      while (mdp.outcomes.offsets[row + 1] <= i) ++row;
      if (!mdp.ends[i]) rows_[offsets_[mdp.successors[i] + 1]++] = row;
    }
  }

  std::span<const uint32_t> of(size_t state) const {
    return {rows_.data() + offsets_[state], rows_.data() + offsets_[state + 1]};
  }

 private:
  std::vector<uint32_t> offsets_, rows_;
};

// The rows with no reward whose successors all have such a row themselves.
std::vector<bool> restful_rows(const Finite& mdp, const Predecessors& predecessors) {
  const auto& offsets = mdp.outcomes.offsets;
  std::vector<bool> restful(offsets.size() - 1);
  std::vector<uint32_t> left(mdp.num_states), lost;
  for (size_t row = 0; row < restful.size(); ++row) {
    double reward = 0;
    for (size_t i = offsets[row]; i < offsets[row + 1]; ++i) reward += mdp.outcomes.probabilities[i] * mdp.rewards[i];
    left[row / mdp.num_actions] += restful[row] = reward == 0 && !mdp.outcomes.empty(row);
  }
  for (uint32_t s = 0; s < mdp.num_states; ++s) {
    if (!left[s]) lost.push_back(s);
  }
  for (size_t k = 0; k < lost.size(); ++k) {
    for (const uint32_t row : predecessors.of(lost[k])) {
      const auto state = static_cast<uint32_t>(row / mdp.num_actions);
      if (restful[row] && --left[state] == 0) lost.push_back(state);
      restful[row] = false;
    }
  }
  return restful;
}

}  // namespace

void find_exits(const Finite& mdp, bool or_rest, int64_t* policy) {
  const Predecessors predecessors(mdp);
  std::vector<uint32_t> found;
  const auto take = [&](size_t row) {
    const size_t state = row / mdp.num_actions;
    if (policy[state] >= 0) return;
    policy[state] = static_cast<int64_t>(row % mdp.num_actions);
    found.push_back(static_cast<uint32_t>(state));
  };
  std::fill_n(policy, mdp.num_states, -1);
  const auto& offsets = mdp.outcomes.offsets;
  const std::vector<bool> restful = or_rest ? restful_rows(mdp, predecessors) : std::vector<bool>();
  for (size_t row = 0; row < restful.size(); ++row) {
    if (restful[row]) take(row);
  }
  for (size_t row = 0; row + 1 < offsets.size(); ++row) {
    if (std::any_of(mdp.ends.data() + offsets[row], mdp.ends.data() + offsets[row + 1], std::identity{})) take(row);
  }
  for (size_t k = 0; k < found.size(); ++k) {
    for (const uint32_t row : predecessors.of(found[k])) take(row);
  }
}

}  // namespace rlfast

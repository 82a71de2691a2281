// The REINFORCE estimate: Σ_n Σ_t c_t [(G_t - b_t) ∇ln π(a_t|s_t) + entropy ∇H(s_t)], before it is divided by N.
#pragma once

#include "learners/batch.hpp"

namespace rlfast {

enum class Weighting { kUniform, kDiscounted, kEpisodeMean };  // c_t = 1, γ^t or 1 / T_n

class PolicyGradient {
 public:
  struct Settings {
    size_t episodes;
    double gamma;
    Weighting weighting;
    double entropy = 0;
    bool mean_baseline = false;  // b_t is the mean of G_t over the other episodes
  };

  struct Gradients {
    Weights policy;
    Weights baseline;  // Σ (G_t - b(s_t)) ∇b(s_t), if the baseline is learned
  };

  // `baseline` may be null. Both functions may change between calls.
  PolicyGradient(Task task, std::shared_ptr<const Function> policy, std::shared_ptr<const Function> baseline,
                 const Settings& settings, size_t threads);

  // Sums over these slices of the batch. The result lasts until the next call.
  const Gradients& sum(std::span<const Batch::Slice> slices, double steps);

 private:
  struct Scratch {
    Tape policy, baseline;
    Table<double> rows;
  };

  void add_slice(const Batch::Slice& slice, Scratch& scratch, Gradients& gradients) const;

  Settings settings_;
  std::shared_ptr<const LearnedPolicy> policy_;
  std::shared_ptr<const Function> baseline_;
  std::vector<Gradients> shards_;
  PerThread<Scratch> scratches_;

 public:
  Batch batch;
};

// The mean over any number of episodes, with no baseline, in constant memory.
std::vector<double> estimate_gradient(const Task& task, std::shared_ptr<const Function> policy,
                                      const PolicyGradient::Settings& settings, uint64_t key, size_t threads);

}  // namespace rlfast

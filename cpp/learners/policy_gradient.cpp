#include "learners/policy_gradient.hpp"

#include <optional>

#include "models/optimizer.hpp"
#include "runtime/simd.hpp"

namespace rlfast {

PolicyGradient::PolicyGradient(Task task, std::shared_ptr<const Function> policy,
                               std::shared_ptr<const Function> baseline, const Settings& settings, size_t threads)
    : settings_(settings),
      policy_(make_learned_policy(std::move(policy))),
      baseline_(std::move(baseline)),
      scratches_(threads),
      batch(std::move(task), policy_, settings.episodes, settings.gamma, threads) {}

RLFAST_KERNEL void PolicyGradient::add_slice(const Batch::Slice& slice, Scratch& scratch, Gradients& gradients) const {
  const Batch::Page& page = *slice.page;
  const Situation situation{slice.size, page.obs.from_lane(slice.begin),
                            page.allowed ? page.allowed.from_lane(slice.begin) : page.allowed};
  const double* returns = page.returns + slice.begin;
  double *weights = scratch.rows[0], *advantages = scratch.rows[1];

  // G - (Σ_n G - G) / (N - 1) = (1 + share) G - share Σ_n G. Each step overwrites what the one before spilled.
  const double share = settings_.mean_baseline ? 1 / static_cast<double>(settings_.episodes - 1) : 0;
  const double gamma = settings_.weighting == Weighting::kDiscounted ? settings_.gamma : 1;
  double discount = gamma == 1 ? 1 : std::pow(gamma, slice.first_step);
  for (size_t column = 0, t = slice.first_step; column < slice.size; column += slice.widths[t++]) {
    const double others = share * batch.return_sums[t];
    for_each_vector(slice.widths[t], [=](size_t lane) {
      store(weights + column + lane, Doubles(discount));
      store(advantages + column + lane, fma(load(returns + column + lane), 1 + share, -others));
    });
    discount = next_discount(discount, gamma);
  }
  for (size_t i = 0; settings_.weighting == Weighting::kEpisodeMean && i < slice.size; ++i) {
    weights[i] = 1 / static_cast<double>(slice.lengths[page.episodes[slice.begin + i]]);
  }
  std::fill_n(weights + slice.size, kWidestVector, 0.0);

  if (baseline_) {
    baseline_->forward(situation.obs, slice.size, scratch.baseline);
    double* errors = scratch.baseline.outputs[0];
    for (size_t i = 0; i < slice.size; ++i) errors[i] = advantages[i] -= errors[i];
    std::fill(errors + slice.size, errors + padded(slice.size), 0.0);
    baseline_->backward(slice.size, scratch.baseline, gradients.baseline);
  }

  for_each_vector(padded(slice.size), [=, entropy = settings_.entropy](size_t lane) {
    const Doubles weight = load(weights + lane);
    store(advantages + lane, weight * load(advantages + lane));
    store(weights + lane, weight * entropy);
  });
  policy_->add_gradient(situation, page.actions.from_lane(slice.begin),
                        {advantages, settings_.entropy ? weights : nullptr}, scratch.policy, gradients.policy);
}

// The slices are cut into shards by the size of the problem alone, and the shards are added in order, so that the
// number of threads cannot change the sum.
const PolicyGradient::Gradients& PolicyGradient::sum(std::span<const Batch::Slice> slices, double steps) {
  const Model& model = *policy_->function->model;
  const double cost = 3 * (policy_->cost + (baseline_ ? baseline_->model->cost : 0));
  const size_t num_weights = model.num_weights + (baseline_ ? baseline_->model->num_weights : 0);
  const double affordable = steps * cost / (5e3 + 10.0 * static_cast<double>(num_weights));
  const size_t most = std::clamp<size_t>((size_t{1} << 26) / num_weights, 2, 32);
  const size_t count = std::min({static_cast<size_t>(affordable) + 1, slices.size(), most});
  while (shards_.size() < count) shards_.push_back({model.zeros(), baseline_ ? baseline_->model->zeros() : Weights{}});

  parallel_for(count, threads_for(steps * cost, batch.episodes.threads), [&](size_t shard, size_t thread) {
    Scratch& scratch = scratches_.get(thread, [&] {
      return Scratch{model.tape(Batch::kPageSize),
                     baseline_ ? baseline_->model->tape(Batch::kPageSize) : Tape{},
                     {2, Batch::kPageSize + kWidestVector}};
    });
    Gradients& gradients = shards_[shard];
    set_to_zero(gradients.policy);
    set_to_zero(gradients.baseline);
    for (size_t i = slices.size() * shard / count; i < slices.size() * (shard + 1) / count; ++i) {
      add_slice(slices[i], scratch, gradients);
      checkpoint(static_cast<double>(padded(slices[i].size)) * cost);
    }
  });
  for (size_t shard = 1; shard < count; ++shard) {
    add_to(shards_[0].policy, shards_[shard].policy);
    add_to(shards_[0].baseline, shards_[shard].baseline);
  }
  return shards_[0];
}

std::vector<double> estimate_gradient(const Task& task, std::shared_ptr<const Function> policy,
                                      const PolicyGradient::Settings& settings, uint64_t key, size_t threads) {
  constexpr size_t kEpisodesAtOnce = 2048;
  std::vector<double> mean(policy->model->num_weights);
  std::optional<PolicyGradient> estimator;
  for (size_t first = 0; first < settings.episodes; first += kEpisodesAtOnce) {
    PolicyGradient::Settings part = settings;
    part.episodes = std::min(kEpisodesAtOnce, settings.episodes - first);
    if (!estimator || part.episodes < kEpisodesAtOnce) estimator.emplace(task, policy, nullptr, part, threads);
    Batch& batch = estimator->batch;
    batch.play(key, first);
    const auto add = [&](const auto& sum) {
      for (size_t i = 0; i < mean.size(); ++i) mean[i] += sum[i] / static_cast<double>(settings.episodes);
    };
    std::visit(add, estimator->sum(batch.slices, static_cast<double>(batch.episodes.steps)).policy);
  }
  return mean;
}

}  // namespace rlfast

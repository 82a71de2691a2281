// Models and policies on a user's array of observations, [count][obs_size], of any length.
#pragma once

#include "models/policy.hpp"

namespace rlfast {

struct Query {
  size_t count;
  ConstElements obs;
  const bool* allowed;  // [count][num_actions], or null
  size_t threads;
};

void predict_outputs(const Function& function, const Query& query, double* out);
void predict_probabilities(const ModelPolicy& policy, const Query& query, double* out);
void predict_actions(const LearnedPolicy& policy, const Query& query, uint64_t key, size_t action_size, Elements out);

// Adds the gradient of Σ errors · outputs.
void predict_gradient(const Function& function, const Query& query, const double* errors, Weights& gradient);

// `out` starts at zero.
void predict_features(const Features& features, const Query& query, double* out);

}  // namespace rlfast

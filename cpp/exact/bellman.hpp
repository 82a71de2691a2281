// Dynamic programming on a table. Values are [state], and action values [state][action].
#pragma once

#include "envs/finite.hpp"

namespace rlfast {

// q = r + γ P v, and -∞ for an action that is not allowed. Nothing follows an outcome that ends the episode.
void backup(const Finite& mdp, double gamma, const double* values, double* q, size_t threads);

// For γ < 1. Returns whether `values` and `q` are now within `tolerance` of the optimum. If that would take too many
// sweeps, it gives up, and `policy` is a good start for policy iteration.
bool iterate_values(const Finite& mdp, double gamma, double tolerance, double* values, double* q, int64_t* policy,
                    size_t threads);

// Raises the values of `policy` by sweeps in place, and changes an action only for one that is better by `margin`.
// Returns whether any changed.
bool improve_policy(const Finite& mdp, double gamma, double margin, double* values, int64_t* policy);

// For each state, an action on a path to the episode's end, or -1 if there is none. With `or_rest`, going on for ever
// with no reward counts as an end too.
void find_exits(const Finite& mdp, bool or_rest, int64_t* policy);

}  // namespace rlfast

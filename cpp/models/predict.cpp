#include "models/predict.hpp"

#include "runtime/errors.hpp"
#include "runtime/threads.hpp"
#include "runtime/transpose.hpp"

namespace rlfast {
namespace {

struct Scratch {
  Scratch(const Model& model, size_t lanes)
      : rows(model.obs_size + model.num_outputs + 1, lanes),
        allowed(rows.from_row(model.obs_size)),
        actions(allowed.from_row(model.num_outputs)),
        tape(model.tape(lanes)) {}

  Table<double> rows;  // the observations come first
  Matrix<double> allowed, actions;
  Tape tape;
  ActionStreams streams;
};

// Calls f(first row, situation, scratch) for each block of rows.
template <class F>
void for_each_block(const Model& model, const Query& query, F f) {
  const size_t options = model.num_outputs;
  for (size_t i = 0; query.allowed && i < query.count; ++i) {
    if (std::none_of(query.allowed + i * options, query.allowed + (i + 1) * options, std::identity{})) {
      fail("allowed leaves no action in row ", i);
    }
  }
  constexpr size_t kRowsPerTask = 8 * kMaxLanes;
  const double cost = model.cost + static_cast<double>(model.obs_size + options) / 2;
  const size_t threads = threads_for(static_cast<double>(query.count) * cost, query.threads);
  PerThread<Scratch> scratches(threads);
  parallel_for(ceil_div(query.count, kRowsPerTask), threads, [&](size_t task, size_t thread) {
    Scratch& scratch = scratches.get(thread, [&] { return Scratch(model, std::min(query.count, kMaxLanes)); });
    const size_t end = std::min((task + 1) * kRowsPerTask, query.count);
    for (size_t first = task * kRowsPerTask; first < end; first += kMaxLanes) {
      Situation situation{std::min(kMaxLanes, end - first), scratch.rows};
      read_elements(query.obs, first, model.obs_size, situation.lanes, scratch.rows);
      if (query.allowed) {
        to_lanes(query.allowed + first * options, options, situation.lanes, scratch.allowed);
        situation.allowed = scratch.allowed;
      }
      f(first, situation, scratch);
      checkpoint(kMaxLanes * cost);
    }
  });
}

}  // namespace

void predict_outputs(const Function& function, const Query& query, double* out) {
  const size_t width = function.model->num_outputs;
  for_each_block(*function.model, query, [&](size_t first, const Situation& situation, Scratch& scratch) {
    function.forward(situation.obs, situation.lanes, scratch.tape);
    from_lanes(scratch.tape.outputs, width, situation.lanes, out + first * width);
  });
}

void predict_probabilities(const ModelPolicy& policy, const Query& query, double* out) {
  const size_t width = policy.function->model->num_outputs;
  for_each_block(*policy.function->model, query, [&](size_t first, const Situation& situation, Scratch& scratch) {
    policy.probabilities(situation, scratch.tape);
    from_lanes(scratch.tape.outputs, width, situation.lanes, out + first * width);
  });
}

void predict_actions(const ModelPolicy& policy, const Query& query, uint64_t key, Elements out) {
  for_each_block(*policy.function->model, query, [&](size_t first, const Situation& situation, Scratch& scratch) {
    for (size_t lane = 0; lane < situation.lanes; ++lane) scratch.streams.seed(lane, keyed_seed(key, first + lane));
    policy.act(situation, scratch.streams, scratch.tape, scratch.actions, nullptr);
    write_elements(scratch.actions, 1, situation.lanes, out, first);
  });
}

}  // namespace rlfast

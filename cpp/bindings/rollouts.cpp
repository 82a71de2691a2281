#include "bindings/bindings.hpp"
#include "learners/policy_gradient.hpp"
#include "learners/returns.hpp"

namespace rlfast {
namespace {

// Python has made or checked the arrays, [steps][num_envs].
py::array roll_out(Exclusive<VectorEnv>& self, const Policy& policy, std::optional<uint64_t> key, py::array obs,
                   py::array actions, Array<float> rewards, py::array next_obs, Array<bool> terminated,
                   Array<bool> truncated, Array<float> log_probs, std::optional<Array<bool>> next_allowed) {
  const auto env = self.use();
  const TransitionArrays out{elements_of(obs),         elements_of(actions),
                             elements_of(next_obs),    rewards.mutable_data(),
                             log_probs.mutable_data(), terminated.mutable_data(),
                             truncated.mutable_data(), next_allowed ? next_allowed->mutable_data() : nullptr};
  return to_numpy(without_gil([&, steps = static_cast<size_t>(rewards.shape(0))] {
    if (key) env->seed(*key);
    if (key || !env->started) env->reset({}, nullptr, {});
    std::vector<double> returns;
    for (const Ending& ending : rollout(*env, policy, steps, out)) returns.push_back(ending.total);
    return returns;
  }));
}

py::tuple evaluate(const Task& task, std::shared_ptr<Policy> policy, size_t count, double gamma, uint64_t key,
                   size_t threads) {
  Episodes episodes = without_gil([&] { return Episodes(task, policy, count, threads); });
  without_gil([&] { episodes.play(key, 0, gamma); });
  return py::make_tuple(to_numpy(episodes.returns), to_numpy(episodes.lengths),
                        to_numpy(episodes.truncated).attr("astype")("bool"));
}

// Runs f(data, the result's memory). Python has checked that all arrays are [steps][instances].
template <class F>
py::array scan(const Array<float>& rewards, const Array<bool>& terminated, const Array<bool>& truncated, F f) {
  const Rewards data{static_cast<size_t>(rewards.shape(0)), static_cast<size_t>(rewards.shape(1)), rewards.data(),
                     terminated.data(), truncated.data()};
  auto out = empty<double>({data.steps, data.instances});
  without_gil(static_cast<double>(rewards.size()), [&, to = out.mutable_data()] { f(data, to); });
  return out;
}

}  // namespace

void bind_rollouts(py::module_& m) {
  m.def("rollout", &roll_out, "env"_a, "policy"_a, "key"_a, "obs"_a, "actions"_a, "rewards"_a, "next_obs"_a,
        "terminated"_a, "truncated"_a, "log_probs"_a, "next_allowed"_a = py::none());
  m.def("evaluate", &evaluate);
  m.def("estimate_gradient", [](const Task& task, std::shared_ptr<Function> policy, size_t episodes, double gamma,
                                size_t weighting, uint64_t key, size_t threads) {
    const PolicyGradient::Settings settings{episodes, gamma, static_cast<Weighting>(weighting)};
    return to_numpy(without_gil([&] { return estimate_gradient(task, policy, settings, key, threads); }));
  });
  m.def("discounted_returns", [](Array<float> rewards, Array<bool> terminated, Array<bool> truncated,
                                 Array<double> next_values, double gamma) {
    return scan(rewards, terminated, truncated,
                [&](const Rewards& data, double* out) { discounted_returns(data, next_values.data(), gamma, out); });
  });
  m.def("advantages", [](Array<float> rewards, Array<bool> terminated, Array<bool> truncated, Array<double> values,
                         Array<double> next_values, double gamma, double lam) {
    return scan(rewards, terminated, truncated, [&](const Rewards& data, double* out) {
      advantages(data, values.data(), next_values.data(), gamma, lam, out);
    });
  });
}

}  // namespace rlfast

#include <pybind11/chrono.h>

#include <limits>

#include "bindings/bindings.hpp"
#include "learners/reinforce.hpp"
#include "learners/returns.hpp"

namespace rlfast {
namespace {

Weighting weighting_named(const std::string& name) {
  return named<Weighting>(name, {"uniform", "discounted", "episode_mean"});
}

// Reads the fields of an algorithm's dataclass, which has checked them.
struct Fields {
  py::handle object;

  template <class T>
  T get(const char* name) const {
    return object.attr(name).cast<T>();
  }

  Schedule schedule(const char* name) const {
    const py::object value = object.attr(name);
    if (!py::hasattr(value, "shape")) {
      const double constant = value.is_none() ? 0 : value.cast<double>();
      return {constant, constant, 1, 0, {}};
    }
    const Fields decay{value};
    return {decay.get<double>("start"), decay.get<double>("end"), decay.get<double>("steps"),
            decay.get<double>("delay"),
            named<Schedule::Shape>(decay.get<std::string>("shape"), {"linear", "exponential", "inverse"})};
  }

  Optimizer optimizer() const { return named<Optimizer>(get<std::string>("optimizer"), {"sgd", "adam"}); }

  double max_grad_norm() const {
    return get<std::optional<double>>("max_grad_norm").value_or(std::numeric_limits<double>::infinity());
  }
};

Exclusive<Run> make_reinforce(const Task& task, const Function& policy, const Function* baseline, py::handle algorithm,
                              uint64_t key, size_t threads) {
  const Fields fields{algorithm};
  const Reinforce::Settings settings{
      .estimate = {.episodes = fields.get<size_t>("batch_episodes"),
                   .gamma = fields.get<double>("gamma"),
                   .weighting = weighting_named(fields.get<std::string>("weighting")),
                   .entropy = fields.get<double>("entropy"),
                   .mean_baseline = py::str("mean").equal(fields.get<py::object>("baseline"))},
      .learning_rate = fields.schedule("learning_rate"),
      .baseline_learning_rate = fields.schedule("baseline_learning_rate"),
      .optimizer = fields.optimizer(),
      .max_grad_norm = fields.max_grad_norm(),
      .stepwise = fields.get<bool>("stepwise"),
  };
  return Exclusive<Run>(std::make_unique<Reinforce>(task, policy, baseline, settings, key, threads));
}

template <class T>
py::array history_column(Exclusive<Run>& self, T History::Episode::* column) {
  const auto run = self.use();
  auto array = empty<T>({run->history.episodes.size()});
  std::ranges::transform(run->history.episodes, array.mutable_data(), column);
  return array;
}

void bind_runs(py::module_& m) {
  using Self = Exclusive<Run>;
  py::class_<Budget>(m, "Budget")
      .def(py::init<int64_t, int64_t, std::optional<double>>(), "steps"_a, "episodes"_a, "target_return"_a);
  py::class_<Self> cls(m, "Run");
  bind_archive(cls);
  cls.def("advance",
          [](Self& self, const Budget& budget, std::chrono::duration<double> time) {
            const auto run = self.use();
            without_gil([&] { run->advance(budget, time); });
          })
      .def("reached", [](Self& self, const Budget& budget) { return self.use()->reached(budget); })
      .def_property_readonly("steps", [](Self& self) { return self.use()->steps; })
      .def_property_readonly("episodes", [](Self& self) { return self.use()->episodes; })
      .def_property_readonly("recent_mean", [](Self& self) { return self.use()->history.recent_mean(); })
      .def("history",
           [](Self& self) {
             return py::make_tuple(history_column(self, &History::Episode::total),
                                   history_column(self, &History::Episode::length),
                                   history_column(self, &History::Episode::end));
           })
      .def("function", [](Self& self) -> Function { return self.use()->function(); })
      .def("value_function",
           [](Self& self) {
             const auto run = self.use();
             return run->value_function() ? std::optional(*run->value_function()) : std::nullopt;
           })
      .def("set_weights", [](Self& self, py::handle weights) {
        const auto run = self.use();
        run->function().weights = checked_weights(*run->function().model, weights);
      });
  m.def("make_reinforce", &make_reinforce, "task"_a, "policy"_a, "baseline"_a, "algorithm"_a, "key"_a, "threads"_a);
}

// Python has made or checked the arrays, [steps][num_envs].
py::array roll_out(Exclusive<VectorEnv>& self, const Policy& policy, std::optional<uint64_t> key, py::array obs,
                   py::array actions, Array<float> rewards, py::array next_obs, Array<bool> terminated,
                   Array<bool> truncated, Array<float> log_probs) {
  const auto env = self.use();
  const TransitionArrays out{elements_of(obs),        elements_of(actions),     elements_of(next_obs),
                             rewards.mutable_data(),  log_probs.mutable_data(), terminated.mutable_data(),
                             truncated.mutable_data()};
  return to_numpy(without_gil([&, steps = static_cast<size_t>(rewards.shape(0))] {
    if (key) env->seed(*key);
    if (key || !env->started) env->reset({}, nullptr, {});
    return rollout(*env, policy, steps, out);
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

void bind_learners(py::module_& m) {
  bind_runs(m);
  m.def("rollout", &roll_out);
  m.def("evaluate", &evaluate);
  m.def("estimate_gradient", [](const Task& task, std::shared_ptr<Function> policy, size_t episodes, double gamma,
                                const std::string& weighting, uint64_t key, size_t threads) {
    const PolicyGradient::Settings settings{episodes, gamma, weighting_named(weighting)};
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

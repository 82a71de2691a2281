#include "bindings/bindings.hpp"

namespace rlfast {
namespace {

using Env = Exclusive<VectorEnv>;

py::array empty_obs(const VectorEnv& env) { return empty<float>({env.num_envs, env.task.dynamics->obs_size}); }

py::array current_obs(const VectorEnv& env) {
  py::array obs = empty_obs(env);
  env.get_obs(elements_of(obs));
  return obs;
}

// Gymnasium's keys for the instances that ended on a same-step autoreset.
void add_final_info(py::dict& info, const py::array& final_obs, const StepArrays& out, size_t count) {
  auto ended = empty<bool>({count});
  bool* flags = ended.mutable_data();
  std::transform(out.terminated, out.terminated + count, out.truncated, flags, std::bit_or<bool>{});
  if (std::find(flags, flags + count, true) == flags + count) return;
  auto rows = empty<PyObject*>({count});
  for (size_t i = 0; i < count; ++i) {
    py::object row = flags[i] ? py::object(final_obs[py::int_(i)]) : py::none();
    Py_XSETREF(rows.mutable_data()[i], row.release().ptr());
  }
  info["final_obs"] = rows;
  info["_final_obs"] = ended;
  info["final_info"] = py::dict();
  info["_final_info"] = ended.attr("copy")();
}

// Actions for `shape` instances, which is (num_envs) or ().
template <class... Shape>
std::pair<py::array, ConstElements> checked_actions(const Dynamics& dynamics, py::handle actions, Shape... shape) {
  if (dynamics.num_actions) {
    const auto array = checked<int64_t>("actions", actions, {shape...});
    return {array, array.data()};
  }
  const auto array = checked<float>("actions", actions, {shape..., dynamics.action_size()});
  return {array, array.data()};
}

py::tuple step(Env& self, py::handle given) {
  const auto env = self.use();
  const size_t n = env->num_envs;
  const auto actions = checked_actions(*env->task.dynamics, given, n);
  const bool same_step = env->autoreset == Autoreset::kSameStep;
  py::array obs = empty_obs(*env), final_obs = same_step ? empty_obs(*env) : obs;
  auto rewards = empty<float>({n});
  auto terminated = empty<bool>({n}), truncated = empty<bool>({n});
  const StepArrays out{elements_of(obs), rewards.mutable_data(), terminated.mutable_data(), truncated.mutable_data(),
                       elements_of(final_obs)};
  without_gil(env->step_cost(), [&] { env->step(actions.second, out); });
  py::dict info;
  if (same_step) add_final_info(info, final_obs, out, n);
  return py::make_tuple(obs, rewards, terminated, truncated, info);
}

// gymnasium.Env.step, for the only instance.
py::tuple step_one(Env& self, py::handle given) {
  const auto env = self.use();
  const Dynamics& dynamics = *env->task.dynamics;
  py::array obs = empty<float>({dynamics.obs_size});
  float reward;
  bool terminated, truncated;
  const StepArrays out{elements_of(obs), &reward, &terminated, &truncated, {}};
  if (py::detail::make_caster<int64_t> whole; dynamics.num_actions && whole.load(given, false)) {
    const int64_t action = whole;
    env->step(&action, out);
  } else {
    env->step(checked_actions(dynamics, given).second, out);
  }
  return py::make_tuple(obs, env->blocks[0].rewards[0], terminated, truncated, py::dict());
}

py::array reset(Env& self, const std::vector<VectorEnv::Entropy>& seeds, py::handle which,
                const std::vector<double>& options) {
  const auto env = self.use();
  std::optional<Array<bool>> mask;
  if (!which.is_none()) mask = checked<bool>("reset_mask", which, {env->num_envs});
  if (seeds.size() > 1 && seeds.size() != env->num_envs) fail("seed must have one entry for each instance");
  without_gil(env->step_cost(), [&, flags = mask ? mask->data() : nullptr] { env->reset(seeds, flags, options); });
  return current_obs(*env);
}

}  // namespace

void bind_envs(py::module_& m) {
  py::class_<Dynamics, std::shared_ptr<Dynamics>>(m, "Dynamics")
      .def_property_readonly("options", [](const Dynamics& self) {
        py::dict options;
        for (const Option& option : self.options) options[option.name] = option.fallback;
        return options;
      });
  m.def("classic_control_ids", &classic_control_ids);
  m.def("make_classic_control", &make_classic_control, "id"_a, "keywords"_a);

  py::class_<Task>(m, "Task").def(py::init<std::shared_ptr<Dynamics>, double>(), "dynamics"_a, "max_episode_steps"_a);

  py::class_<Env> env(m, "VectorEnv");
  bind_archive(env);
  env.def(py::init([](const Task& task, size_t num_envs, const std::string& mode, size_t threads, uint64_t key) {
            const auto autoreset = named<Autoreset>(mode, {"NextStep", "SameStep", "Disabled", "Never"});
            return without_gil(static_cast<double>(num_envs) * 50, [&] {
              return Env(std::make_unique<VectorEnv>(task, num_envs, autoreset, threads, key));
            });
          }),
          "task"_a, "num_envs"_a, "autoreset"_a, "threads"_a, "key"_a)
      .def("reset", &reset, "seeds"_a, "which"_a, "options"_a)
      .def("step", &step)
      .def("step_one", &step_one)
      .def_property_readonly("started", [](Env& self) { return self.use()->started; })
      .def_property_readonly("actions",
                             [](Env& self) {
                               const auto e = self.use();
                               auto actions = empty<double>({e->num_envs, e->task.dynamics->action_size()});
                               e->get_actions(actions.mutable_data());
                               return actions;
                             })
      .def_property(
          "state",
          [](Env& self) {
            const auto e = self.use();
            auto state = empty<double>({e->num_envs, e->task.dynamics->state_size});
            e->get_state(state.mutable_data());
            return state;
          },
          [](Env& self, py::handle state) {
            const auto e = self.use();
            e->set_state(checked<double>("state", state, {e->num_envs, e->task.dynamics->state_size}).data());
          });
}

}  // namespace rlfast

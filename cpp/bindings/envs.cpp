#include "bindings/bindings.hpp"

namespace rlfast {
namespace {

using Env = Exclusive<VectorEnv>;

py::array empty_obs(const VectorEnv& env) {
  const Dynamics& dynamics = *env.task.dynamics;
  if (dynamics.obs_type == ElementType::kInteger) return empty<int64_t>({env.num_envs});
  return empty(dynamics.obs_type, {env.num_envs, dynamics.obs_size});
}

Array<int8_t> empty_masks(const VectorEnv& env) {
  return empty<int8_t>({env.num_envs, env.task.dynamics->num_actions});
}

// Gymnasium's info, which shows the allowed actions.
py::dict current_info(const VectorEnv& env) {
  py::dict info;
  if (!env.task.dynamics->masked) return info;
  auto masks = empty_masks(env);
  auto present = empty<bool>({env.num_envs});
  env.get_allowed(masks.mutable_data());
  std::fill_n(present.mutable_data(), env.num_envs, true);
  info["action_mask"] = masks;
  info["_action_mask"] = present;
  return info;
}

// Gymnasium's keys for the instances that ended on a same-step autoreset.
void add_final_info(py::dict& info, const py::array& final_obs, const py::object& final_masks, const StepArrays& out,
                    size_t count) {
  auto ended = empty<bool>({count});
  bool* flags = ended.mutable_data();
  std::transform(out.terminated, out.terminated + count, out.truncated, flags, std::bit_or<bool>{});
  if (std::find(flags, flags + count, true) == flags + count) return;
  auto rows = empty<PyObject*>({count});
  for (size_t i = 0; i < count; ++i) {
    py::object row = flags[i] ? py::object(final_obs[py::int_(i)]) : py::none();
    Py_XSETREF(rows.mutable_data()[i], row.release().ptr());
  }
  py::dict final_info;
  if (final_masks) {
    final_masks[ended.attr("__invert__")()] = 0;
    final_info["action_mask"] = final_masks;
    final_info["_action_mask"] = ended.attr("copy")();
  }
  info["final_obs"] = rows;
  info["_final_obs"] = ended;
  info["final_info"] = final_info;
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
  StepArrays out{elements_of(obs), rewards.mutable_data(), terminated.mutable_data(), truncated.mutable_data()};
  py::object final_masks;
  if (same_step) out.final_obs = elements_of(final_obs);
  if (same_step && env->task.dynamics->masked) {
    auto masks = empty_masks(*env);
    out.final_allowed = masks.mutable_data(), final_masks = masks;
  }
  without_gil(env->task.dynamics->interpreted ? 0 : env->step_cost(), [&] { env->step(actions.second, out); });
  py::dict info = current_info(*env);
  if (same_step) add_final_info(info, final_obs, final_masks, out, n);
  return py::make_tuple(obs, rewards, terminated, truncated, info);
}

// gymnasium.Env.step, for the only instance.
py::tuple step_one(Env& self, py::handle given) {
  const auto env = self.use();
  const Dynamics& dynamics = *env->task.dynamics;
  py::array obs = empty(dynamics.obs_type, {dynamics.obs_size});
  float reward;
  bool terminated, truncated;
  const StepArrays out{elements_of(obs), &reward, &terminated, &truncated};
  if (py::detail::make_caster<int64_t> whole; dynamics.num_actions && whole.load(given, false)) {
    const int64_t action = whole;
    env->step(&action, out);
  } else {
    env->step(checked_actions(dynamics, given).second, out);
  }
  const py::object seen =
      dynamics.obs_type == ElementType::kInteger ? py::int_(to_index(env->blocks[0].obs[0][0])) : py::object(obs);
  return py::make_tuple(seen, env->blocks[0].rewards[0], terminated, truncated, py::dict());
}

py::tuple reset(Env& self, const std::vector<VectorEnv::Entropy>& seeds, py::handle which,
                const std::vector<double>& options) {
  const auto env = self.use();
  std::optional<Array<bool>> mask;
  if (!which.is_none()) mask = checked<bool>("reset_mask", which, {env->num_envs});
  if (seeds.size() > 1 && seeds.size() != env->num_envs) fail("seed must have one entry for each instance");
  without_gil(env->step_cost(), [&, flags = mask ? mask->data() : nullptr] { env->reset(seeds, flags, options); });
  py::array obs = empty_obs(*env);
  env->get_obs(elements_of(obs));
  return py::make_tuple(obs, current_info(*env));
}

}  // namespace

void bind_envs(py::module_& m) {
  py::class_<Dynamics, std::shared_ptr<Dynamics>>(m, "Dynamics")
      .def_readonly("interpreted", &Dynamics::interpreted)
      .def_property_readonly("mask_size", &Dynamics::mask_size)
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

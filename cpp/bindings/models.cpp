#include "bindings/bindings.hpp"
#include "models/predict.hpp"

namespace rlfast {
namespace {

// Runs predict(query, the result's memory) on observations [count][obs_size].
template <class T, class Predict>
Array<T> answer(const Model& model, py::handle given, py::handle allowed, size_t threads, size_t width,
                Predict predict) {
  const auto obs = checked<float>("obs", given);
  const size_t count = static_cast<size_t>(obs.size()) / model.obs_size;
  std::optional<Array<bool>> mask;
  if (!allowed.is_none()) mask = checked<bool>("allowed", allowed, {count, model.num_outputs});
  auto out = width ? empty<T>({count, width}) : empty<T>({count});
  const Query query{count, obs.data(), mask ? mask->data() : nullptr, threads};
  without_gil(static_cast<double>(padded(count)) * (model.cost + 2),
              [&, to = out.mutable_data()] { predict(query, to); });
  return out;
}

}  // namespace

Weights checked_weights(const Model& model, py::handle weights) {
  Weights copy = model.zeros();
  const auto fill = [&]<class T>(Buffer<T>& to) {
    std::copy_n(checked<T>("weights", weights, {to.size()}).data(), to.size(), to.data());
  };
  std::visit(fill, copy);
  return copy;
}

void bind_models(py::module_& m) {
  py::class_<Model, std::shared_ptr<Model>>(m, "Model");
  m.def("make_linear", &make_linear, "obs_size"_a, "num_outputs"_a);
  m.def(
      "make_mlp",
      [](size_t obs_size, const std::vector<size_t>& hidden, size_t num_outputs, const std::string& activation) {
        return make_mlp(obs_size, hidden, num_outputs, named<Activation>(activation, {"relu", "tanh"}));
      },
      "obs_size"_a, "hidden"_a, "num_outputs"_a, "activation"_a);

  py::class_<Function, std::shared_ptr<Function>>(m, "Function")
      .def(py::init([](std::shared_ptr<Model> model, py::handle weights) {
             return Function{model, checked_weights(*model, weights)};
           }),
           "model"_a, "weights"_a)
      .def_property_readonly(
          "weights",
          [](const Function& self) { return std::visit([](const auto& w) { return to_numpy(w); }, self.weights); })
      .def("outputs", [](const Function& self, py::handle obs, size_t threads) {
        return answer<double>(*self.model, obs, py::none(), threads, self.model->num_outputs,
                              [&](const Query& query, double* out) { predict_outputs(self, query, out); });
      });

  py::class_<Policy, std::shared_ptr<Policy>>(m, "Policy");
  m.def(
      "make_uniform_policy",
      [](const Dynamics& dynamics) {
        return dynamics.num_actions ? make_uniform_policy(dynamics.num_actions)
                                    : make_uniform_policy(dynamics.action_low, dynamics.action_high);
      },
      "dynamics"_a);

  py::class_<ModelPolicy, Policy, std::shared_ptr<ModelPolicy>>(m, "ModelPolicy")
      .def(py::init([](std::shared_ptr<Function> function, const std::string& rule, double epsilon) {
             return std::make_shared<ModelPolicy>(function, named<Rule>(rule, {"softmax", "greedy", "first_best"}),
                                                  epsilon);
           }),
           "function"_a, "rule"_a, "epsilon"_a)
      .def("probabilities",
           [](const ModelPolicy& self, py::handle obs, py::handle allowed, size_t threads) {
             const Model& model = *self.function->model;
             return answer<double>(model, obs, allowed, threads, model.num_outputs,
                                   [&](const Query& query, double* out) { predict_probabilities(self, query, out); });
           })
      .def("act", [](const ModelPolicy& self, py::handle obs, py::handle allowed, size_t threads, uint64_t key) {
        return answer<int64_t>(*self.function->model, obs, allowed, threads, 0,
                               [&](const Query& query, int64_t* out) { predict_actions(self, query, key, out); });
      });
}

}  // namespace rlfast

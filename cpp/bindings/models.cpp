#include "bindings/bindings.hpp"
#include "models/predict.hpp"

namespace rlfast {
namespace {

// Python has checked the observations, which are [count][obs_size].
Query query_of(const Features& features, const py::array& obs, size_t threads) {
  return {static_cast<size_t>(obs.size()) / features.obs_size, const_elements_of(obs), nullptr, threads};
}

// Runs predict(query, the result's memory).
template <class T, class Predict>
Array<T> answer(const Model& model, const py::array& obs, py::handle allowed, size_t threads, size_t width,
                Predict predict) {
  Query query = query_of(*model.features, obs, threads);
  const size_t count = query.count;
  std::optional<Array<bool>> mask;
  if (!allowed.is_none()) mask = checked<bool>("allowed", allowed, {count, model.num_outputs});
  auto out = width ? empty<T>({count, width}) : empty<T>({count});
  if (mask) query.allowed = mask->data();
  without_gil(static_cast<double>(padded(count)) * (model.cost + 2),
              [&, to = out.mutable_data()] { predict(query, to); });
  return out;
}

void bind_features(py::module_& m) {
  py::class_<Range>(m, "Range").def(py::init<std::vector<double>, std::vector<double>>());
  py::class_<Features, py::smart_holder>(m, "Features")
      .def("transform", [](const Features& self, const py::array& obs, Array<double> out, size_t threads) {
        const Query query = query_of(self, obs, threads);
        without_gil(static_cast<double>(out.size()),
                    [&, to = out.mutable_data()] { predict_features(self, query, to); });
      });
  m.def("make_tabular", &make_tabular);
  m.def("make_raw", &make_raw);
  m.def("make_tiles", &make_tiles);
  m.def("make_polynomial", &make_polynomial);
  m.def("make_fourier", &make_fourier);
  m.def("make_rbf", &make_rbf);
  m.def("make_lookup", [](const Array<double>& matrix, size_t states, size_t copies) {
    return make_lookup(shared(matrix), states, copies);
  });
  m.def("of_states", [](FeaturesPtr inner, size_t states, const std::optional<Array<double>>& coordinates) {
    return of_states(inner, states, coordinates ? shared(*coordinates) : Shared<double>{});
  });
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
  bind_features(m);
  py::class_<Model, std::shared_ptr<Model>>(m, "Model");
  m.def("make_linear", &make_linear);
  m.def("make_mlp",
        [](FeaturesPtr features, const std::vector<size_t>& hidden, size_t num_outputs, const std::string& activation) {
          return make_mlp(features, hidden, num_outputs, named<Activation>(activation, {"relu", "tanh"}));
        });

  py::class_<Function, std::shared_ptr<Function>>(m, "Function")
      .def(py::init([](std::shared_ptr<Model> model, py::handle weights) {
             return Function{model, checked_weights(*model, weights)};
           }),
           "model"_a, "weights"_a)
      .def_property_readonly(
          "weights",
          [](const Function& self) { return std::visit([](const auto& w) { return to_numpy(w); }, self.weights); })
      .def("gradient",
           [](const Function& self, const py::array& obs, const Array<double>& errors) {
             Weights gradient = self.model->zeros();
             const Query query = query_of(*self.model->features, obs, 1);
             without_gil([&] { predict_gradient(self, query, errors.data(), gradient); });
             return std::visit([](const auto& g) { return to_numpy(g); }, gradient);
           })
      .def("outputs", [](const Function& self, const py::array& obs, size_t threads) {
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
  m.def("make_table_policy", [](const Array<double>& probabilities) {
    return make_table_policy(shared(probabilities), static_cast<size_t>(probabilities.shape(1)));
  });

  py::class_<LearnedPolicy, Policy, std::shared_ptr<LearnedPolicy>>(m, "LearnedPolicy")
      .def("act",
           [](const LearnedPolicy& self, const py::array& obs, py::handle allowed, size_t threads,
              uint64_t key) -> py::array {
             const Model& model = *self.function->model;
             const size_t size = model.mean ? model.mean->num_outputs : 1;
             const auto draw = [&](const Query& query, auto* out) { predict_actions(self, query, key, size, out); };
             if (model.mean) return answer<float>(model, obs, allowed, threads, size, draw);
             return answer<int64_t>(model, obs, allowed, threads, 0, draw);
           });
  m.def("with_spread", [](std::shared_ptr<Model> mean) { return with_spread(mean); });
  m.def("make_gaussian",
        [](std::shared_ptr<Function> function, bool deterministic) { return make_gaussian(function, deterministic); });

  py::class_<ModelPolicy, LearnedPolicy, std::shared_ptr<ModelPolicy>>(m, "ModelPolicy")
      .def(py::init([](std::shared_ptr<Function> function, const std::string& rule, double epsilon) {
             return std::make_shared<ModelPolicy>(function, named<Rule>(rule, {"softmax", "greedy", "first_best"}),
                                                  epsilon);
           }),
           "function"_a, "rule"_a, "epsilon"_a)
      .def("probabilities", [](const ModelPolicy& self, const py::array& obs, py::handle allowed, size_t threads) {
        const Model& model = *self.function->model;
        return answer<double>(model, obs, allowed, threads, model.num_outputs,
                              [&](const Query& query, double* out) { predict_probabilities(self, query, out); });
      });
}

}  // namespace rlfast

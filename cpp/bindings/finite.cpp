// Python has checked the table, and every array's size.
#include "bindings/bindings.hpp"
#include "exact/bellman.hpp"

namespace rlfast {

void bind_finite(py::module_& m) {
  py::class_<Finite, Dynamics, std::shared_ptr<Finite>>(m, "Finite")
      .def(py::init([](size_t num_actions, const Array<uint32_t>& offsets, const Array<double>& probabilities,
                       const Array<uint32_t>& successors, const Array<double>& rewards, const Array<bool>& ends,
                       const Array<uint32_t>& start_range, const Array<double>& start) {
        return std::make_shared<Finite>(num_actions, Distributions(shared(offsets), shared(probabilities)),
                                        shared(successors), shared(rewards), shared(ends),
                                        Distributions(shared(start_range), shared(start)));
      }))
      .def("backup",
           [](const Finite& mdp, double gamma, const Array<double>& values, size_t threads) {
             auto q = empty<double>({mdp.num_states, mdp.num_actions});
             without_gil(from_index(mdp.successors.size()),
                         [&, to = q.mutable_data()] { backup(mdp, gamma, values.data(), to, threads); });
             return q;
           })
      .def("iterate_values",
           [](const Finite& mdp, double gamma, double tolerance, size_t threads) {
             auto values = empty<double>({mdp.num_states}), q = empty<double>({mdp.num_states, mdp.num_actions});
             auto policy = empty<int64_t>({mdp.num_states});
             const bool converged = without_gil([&] {
               return iterate_values(mdp, gamma, tolerance, values.mutable_data(), q.mutable_data(),
                                     policy.mutable_data(), threads);
             });
             return py::make_tuple(converged, values, q, policy);
           })
      .def("improve_policy",
           [](const Finite& mdp, double gamma, double margin, Array<double> values, Array<int64_t> policy) {
             return without_gil(
                 [&] { return improve_policy(mdp, gamma, margin, values.mutable_data(), policy.mutable_data()); });
           })
      .def("find_exits", [](const Finite& mdp, bool or_rest) {
        auto policy = empty<int64_t>({mdp.num_states});
        without_gil([&] { find_exits(mdp, or_rest, policy.mutable_data()); });
        return policy;
      });
}

}  // namespace rlfast

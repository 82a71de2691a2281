#include "runtime/elements.hpp"

#include "runtime/transpose.hpp"

namespace rlfast {

void write_elements(Matrix<const double> from, size_t rows, size_t lanes, Elements to, size_t first) {
  std::visit([&](auto* array) { from_lanes(from, rows, lanes, array + first * rows); }, to);
}

void read_elements(ConstElements from, size_t first, size_t rows, size_t lanes, Matrix<double> to) {
  std::visit([&](auto* array) { to_lanes(array + first * rows, rows, lanes, to); }, from);
}

}  // namespace rlfast

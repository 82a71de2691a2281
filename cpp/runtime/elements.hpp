// A user's array of observations or actions: int64 in a discrete space, float32 in a continuous one.
#pragma once

#include <variant>

#include "runtime/matrix.hpp"

namespace rlfast {

using Elements = std::variant<float*, int64_t*>;
using ConstElements = std::variant<const float*, const int64_t*>;

// Both move the entries [first, first + lanes) of an array with `rows` numbers in each entry.
void write_elements(Matrix<const double> from, size_t rows, size_t lanes, Elements to, size_t first);
void read_elements(ConstElements from, size_t first, size_t rows, size_t lanes, Matrix<double> to);

}  // namespace rlfast

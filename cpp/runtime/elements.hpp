// A user's array of observations or actions: int64 in a discrete space, and otherwise float32 unless that
// would lose something.
#pragma once

#include <variant>

#include "runtime/matrix.hpp"

namespace rlfast {

enum class ElementType { kFloat, kInteger, kDouble };

using Elements = std::variant<float*, int64_t*, double*>;
using ConstElements = std::variant<const float*, const int64_t*, const double*>;

// Both move the entries [first, first + lanes) of an array with `rows` numbers in each entry.
void write_elements(Matrix<const double> from, size_t rows, size_t lanes, Elements to, size_t first);
void read_elements(ConstElements from, size_t first, size_t rows, size_t lanes, Matrix<double> to);

}  // namespace rlfast

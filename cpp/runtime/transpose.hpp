// Between the lanes' layout, [variable][lane], and NumPy's, [lane][variable], converting the type on the way.
#pragma once

#include <algorithm>
#include <type_traits>

#include "runtime/matrix.hpp"

namespace rlfast {

// Calls f(rows), with a compile-time constant if it is small: the compiler then transposes by shuffles.
template <size_t Rows = 1, class F>
void with_row_count(size_t rows, F f) {
  if constexpr (Rows > 8) {
    f(rows);
  } else if (rows == Rows) {
    f(std::integral_constant<size_t, Rows>{});
  } else {
    with_row_count<Rows + 1>(rows, f);
  }
}

template <class T>
void from_lanes(Matrix<const double> from, size_t rows, size_t lanes, T* __restrict to) {
  with_row_count(rows, [=](auto count) {
    for (size_t lane = 0; lane < lanes; ++lane) {
      for (size_t row = 0; row < count; ++row) to[lane * count + row] = static_cast<T>(from[row][lane]);
    }
  });
}

template <class T>
void to_lanes(const T* __restrict from, size_t rows, size_t lanes, Matrix<double> to) {
  with_row_count(rows, [=](auto count) {
    for (size_t lane = 0; lane < lanes; ++lane) {
      for (size_t row = 0; row < count; ++row) to[row][lane] = static_cast<double>(from[lane * count + row]);
    }
  });
}

inline void from_mask(Mask mask, size_t lanes, bool* to) {
  std::fill_n(to, lanes, false);
  for_each_lane(mask, [to](size_t lane) { to[lane] = true; });
}

inline Mask to_mask(const bool* from, size_t lanes) {
  Mask mask = 0;
  for (size_t lane = 0; lane < lanes; ++lane) mask |= Mask{from[lane]} << lane;
  return mask;
}

}  // namespace rlfast

// The two matrix products of a dense layer, tiled to stay in registers. Weights are broadcast and SIMD runs along
// the lanes, so layers of any width need no padding, and a lane's sums are made in one order whatever the tiling.
#pragma once

#include <algorithm>
#include <array>

#include "runtime/simd.hpp"
#include "runtime/threads.hpp"

namespace rlfast {

// A weight matrix or its transpose.
template <class T>
struct Strided {
  T* data;
  size_t row_stride, column_stride;

  T& operator()(size_t row, size_t column) const { return data[row * row_stride + column * column_stride]; }
};

template <size_t N>
using Size = std::integral_constant<size_t, N>;

// Covers [begin, end) with calls f(start, Size<n>), for n = Largest and then ever smaller powers of two.
template <size_t Largest, class F>
RLFAST_INLINE void for_each_tile(size_t begin, size_t end, F&& f) {
  for (; begin + Largest <= end; begin += Largest) f(begin, Size<Largest>{});
  if constexpr (Largest > 1) for_each_tile<std::bit_floor(Largest - 1)>(begin, end, f);
}

// Calls f(0), ..., f(N - 1), with no loop left, so that arrays indexed by the argument can live in registers.
template <size_t N, class F>
RLFAST_INLINE void unrolled(F&& f) {
#pragma GCC unroll 16
  for (size_t i = 0; i < N; ++i) f(i);
}

inline constexpr size_t kTileVectors = kRegisters / 8, kTileSums = kRegisters / 2;

// out[r] = finish(start(r) + Σ_k w(r, k) x[k], the old out[r]), for r < rows and k < depth.
template <class T, class Start, class Finish>
void multiply(Strided<const T> w, size_t rows, size_t depth, Matrix<const T> x, size_t lanes, Matrix<T> out,
              Start start, Finish finish) {
  using V = Simd<T>;
  for_each_tile<kTileVectors>(0, ceil_div(lanes, V::size), [=]<size_t C>(size_t vector, Size<C>) {
    const size_t lane = vector * V::size;
    for_each_tile<std::min<size_t>(8, kTileSums / C)>(0, rows, [=]<size_t R>(size_t row, Size<R>) {
      if (depth >= 256) checkpoint(static_cast<double>(depth));
      V sum[R * C];
      unrolled<R * C>([&](size_t i) { sum[i] = start(row + i / C); });
      for (size_t k = 0; k < depth; ++k) {
        V input[C];
        unrolled<C>([&](size_t c) { input[c] = load(x[k] + lane + c * V::size); });
        unrolled<R * C>([&](size_t i) { sum[i] = fma(input[i % C], w(row + i / C, k), sum[i]); });
      }
      unrolled<R * C>([&](size_t i) {
        T* to = out[row + i / C] + lane + i % C * V::size;
        store(to, finish(sum[i], load(to)));
      });
    });
  });
}

// g(r, k) += Σ_lanes d[r] x[k], for r < rows and k < columns. The padding of d is zero.
template <class T>
void add_outer(Matrix<const T> d, size_t rows, Matrix<const T> x, size_t columns, size_t lanes, Strided<T> g) {
  using V = Simd<T>;
  for_each_tile<kTileSums / 4>(0, rows, [=]<size_t R>(size_t row, Size<R>) {
    if (columns >= 256) checkpoint(static_cast<double>(columns * lanes / 16));
    for_each_tile<4>(0, columns, [=]<size_t K>(size_t column, Size<K>) {
      constexpr size_t kGroups = ceil_div(R * K, V::size);
      V sum[kGroups * V::size];
      unrolled<kGroups * V::size>([&](size_t i) { sum[i] = T(0); });
      for (size_t lane = 0; lane < lanes; lane += V::size) {
        V input[K];
        unrolled<K>([&](size_t k) { input[k] = load(x[column + k] + lane); });
        unrolled<R * K>([&](size_t i) { sum[i] = fma(load(d[row + i / K] + lane), input[i % K], sum[i]); });
      }
      T total[kGroups * V::size];
      unrolled<kGroups>([&](size_t i) { store(total + i * V::size, xsimd::haddp(sum + i * V::size)); });
      unrolled<R * K>([&](size_t i) { g(row + i / K, column + i % K) += total[i]; });
    });
  });
}

// g[r * stride] += Σ_lanes d[r]: the gradient of a bias.
template <class T>
void add_row_sums(Matrix<const T> d, size_t rows, size_t lanes, T* g, size_t stride) {
  for (size_t row = 0; row < rows; ++row) {
    Simd<T> sum(0);
    for_each_vector<T>(lanes, [&](size_t lane) { sum += load(d[row] + lane); });
    g[row * stride] += xsimd::reduce_add(sum);
  }
}

}  // namespace rlfast

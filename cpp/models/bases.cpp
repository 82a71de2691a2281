// The maps that scale their inputs: tiles, polynomials, cosines and Gaussians. SIMD runs along the features.
#include "models/features.hpp"
#include "runtime/errors.hpp"
#include "runtime/math.hpp"

namespace rlfast {
namespace {

class Scaling : public Features {
 protected:
  // Inputs will go from 0 to `extent`. A range of no width gives 0.
  Scaling(const Range& range, double extent) {
    obs_size = range.low.size();
    for (size_t k = 0; k < obs_size; ++k) {
      const double width = range.high[k] - range.low[k];
      axes_.push_back({range.low[k], width > 0 ? extent / width : 0});
    }
  }

  double input(Matrix<const double> obs, size_t k) const { return (obs[k][0] - axes_[k].low) * axes_[k].factor; }

  size_t grid_size(size_t side) const {
    size_t points = 1;
    for (size_t k = 0; k < obs_size; ++k) points *= side;
    return points;
  }

 private:
  struct Axis {
    double low, factor;
  };
  std::vector<Axis> axes_;
};

// Each axis is cut into tiles × tilings cells. Tiling t is shifted along axis k by t (2k + 1) mod tilings cells, so it
// needs one more tile, unless it is the only one.
class Tiles final : public Scaling {
 public:
  Tiles(const Range& range, size_t tilings, size_t tiles)
      : Scaling(range, from_index(tiles * tilings)), cells_(tiles * tilings), last_cell_(from_index(cells_ - 1)) {
    const size_t side = tiles + (tilings > 1);
    active = tilings;
    size = tilings * grid_size(side);
    cost = static_cast<double>(obs_size * (1 + tilings / 16));
    require_memory(from_index(obs_size * cells_) * from_index(tilings) * sizeof(uint32_t), "tilings");
    parts_.resize(obs_size * cells_ * tilings + kWidestVector);
    for (size_t k = obs_size, step = 1; k--; step *= side) {
      for (size_t i = 0; i < cells_ * tilings; ++i) {
        const size_t t = i % tilings, tile = (i / tilings + t * (2 * k + 1) % tilings) / tilings;
        parts_[k * cells_ * tilings + i] = static_cast<uint32_t>(tile * step + (k ? 0 : t * (size / tilings)));
      }
    }
  }

  RLFAST_KERNEL void binary(Matrix<const double> obs, uint32_t* out) const override {
    for (size_t t = 0; t < active; t += Simd<uint32_t>::size) {
      Simd<uint32_t> index(0);
      for (size_t k = 0; k < obs_size; ++k) {
        const size_t cell = to_index(std::min(last_cell_, std::max(0.0, input(obs, k))));
        index += load(&parts_[(k * cells_ + cell) * active + t]);
      }
      store(out + t, index);
    }
  }

 private:
  size_t cells_;
  double last_cell_;
  Buffer<uint32_t> parts_;  // [axis][cell][tiling]: what that cell adds to the index of the tiling's feature
};

// Each monomial is an earlier one times an input: 1, x, y, x², xy, y², ...
class Polynomial final : public Scaling {
 public:
  Polynomial(const Range& range, size_t degree) : Scaling(range, 2), terms_{{0, 0}} {
    for (size_t power = 0, begin = 0; power < degree; ++power) {
      const size_t end = terms_.size();
      for (; begin < end; ++begin) {
        for (size_t k = terms_[begin].input; k < obs_size; ++k) terms_.push_back({begin, k});
      }
    }
    size = terms_.size();
    cost = static_cast<double>(size);
  }

  const double* dense(Matrix<const double> obs, double* out) const override {
    out[0] = 1;
    for (size_t i = 1; i < size; ++i) {
      const auto [earlier, k] = terms_[i];
      out[i] = earlier ? out[earlier] * out[1 + k] : input(obs, k) - 1;
    }
    return out;
  }

 private:
  struct Term {
    size_t earlier, input;
  };
  std::vector<Term> terms_;
};

// One feature for each point c of a grid: finish(Σ_k term(x_k, c_k)), with the last axis changing fastest.
template <class Basis>
class Grid final : public Scaling {
 public:
  Grid(const Range& range, double extent, size_t side, double first, double spacing) : Scaling(range, extent) {
    size = grid_size(side);
    cost = static_cast<double>(size * (obs_size + 8)) / 8;
    points_.resize((obs_size + 1) * stride());
    for (size_t i = 0; i < size; ++i) {
      points_[obs_size * stride() + i] = 1;
      for (size_t k = obs_size, rest = i; k--; rest /= side) {
        points_[k * stride() + i] = first + spacing * from_index(rest % side);
      }
    }
  }

  RLFAST_KERNEL const double* dense(Matrix<const double> obs, double* out) const override {
    const Matrix<const double> points{points_.data(), stride()};
    for (size_t k = 0; k < obs_size; ++k) {
      for_each_vector(size, [=, x = Doubles(input(obs, k))](size_t i) {
        store(out + i, Basis::add(k ? load(out + i) : Doubles(0.0), x, load(points[k] + i)));
      });
    }
    for_each_vector(size, [=, inside = points[obs_size]](size_t i) {
      store(out + i, Basis::finish(load(out + i)) * load(inside + i));
    });
    return out;
  }

 private:
  Buffer<double> points_;  // a row for each axis, and one that is 1 up to `size`
};

struct Cosine {
  static Doubles add(Doubles sum, Doubles x, Doubles frequency) { return fma(x, frequency, sum); }
  static Doubles finish(Doubles half_turns) { return cos_pi(half_turns); }
};

struct Gaussian {
  static Doubles add(Doubles sum, Doubles x, Doubles centre) { return fma(x - centre, centre - x, sum); }
  static Doubles finish(Doubles exponent) { return exponential(exponent); }
};

}  // namespace

FeaturesPtr make_tiles(const Range& range, size_t tilings, size_t tiles) {
  return std::make_shared<Tiles>(range, tilings, tiles);
}

FeaturesPtr make_polynomial(const Range& range, size_t degree) { return std::make_shared<Polynomial>(range, degree); }

FeaturesPtr make_fourier(const Range& range, size_t order) {
  return std::make_shared<Grid<Cosine>>(range, 1, order + 1, 0, 1);
}

// In units of √2 widths, a Gaussian is exp(-distance²).
FeaturesPtr make_rbf(const Range& range, size_t centers, double width) {
  const double extent = 1 / (std::numbers::sqrt2 * width);
  if (centers == 1) return std::make_shared<Grid<Gaussian>>(range, extent, 1, extent / 2, 0);
  return std::make_shared<Grid<Gaussian>>(range, extent, centers, 0, extent / from_index(centers - 1));
}

}  // namespace rlfast

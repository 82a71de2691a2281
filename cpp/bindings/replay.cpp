#include "replay/replay.hpp"

#include "bindings/bindings.hpp"

namespace rlfast {
namespace {

using Shape = std::vector<py::ssize_t>;

// A column as NumPy sees it.
struct Leaf {
  Column column;
  py::dtype dtype;
  Shape shape;
};

// Reads the arguments of one call, and keeps what it had to convert.
class Reader {
 public:
  explicit Reader(const Shape& leading, const py::object& conform) : leading_(leading), conform_(conform) {}

  const std::byte* read(const char* name, py::handle value, const Leaf& leaf) {
    if (py::isinstance<py::array>(value)) {
      const auto array = py::reinterpret_borrow<py::array>(value);
      constexpr int kUsable = int{py::array::c_style} | py::detail::npy_api::NPY_ARRAY_ALIGNED_;
      if (array.dtype().is(leaf.dtype) && (array.flags() & kUsable) == kUsable) return shaped(name, array, leaf);
    } else if (leading_.empty() && leaf.shape.empty() && used_ < scalars_.size()) {
      if (auto* to = reinterpret_cast<std::byte*>(&scalars_[used_++]); read_scalar(value, leaf.column, to)) return to;
    }
    const std::string full_name = name + leaf.column.path;
    return shaped(name, kept_.emplace_back(convert(full_name.c_str(), value, leaf)), leaf);
  }

  void read(const char* name, py::handle parts, const std::vector<Leaf>& leaves, bool nested, ConstArrays& out) {
    for (size_t k = 0; k < leaves.size(); ++k)
      out[k] = read(name, nested ? PyList_GetItem(parts.ptr(), static_cast<py::ssize_t>(k)) : parts, leaves[k]);
  }

 private:
  py::array convert(const char* name, py::handle value, const Leaf& leaf) const {
    const Column& column = leaf.column;
    if (column.kind == 'b') return checked<bool>(name, value);
    if (column.kind == 'f' && column.item_size == sizeof(float)) return checked<float>(name, value);
    if (column.kind == 'i' && column.item_size == sizeof(int64_t)) return checked<int64_t>(name, value);
    return conform_(name, value, leaf.dtype);
  }

  // Python's and NumPy's own numbers, without making an array.
  static bool read_scalar(py::handle value, const Column& column, std::byte* to) {
    const auto as = [&]<class T>(T) {
      py::detail::make_caster<T> caster;
      if (!caster.load(value, false)) return false;
      const T x = caster;
      return std::memcpy(to, &x, sizeof x), true;
    };
    if (column.kind == 'b') return as(bool{});
    if (column.kind == 'i' && column.item_size == sizeof(int64_t)) return PyIndex_Check(value.ptr()) && as(int64_t{});
    if (column.kind != 'f' || column.item_size != sizeof(float)) return false;
    static const py::handle float32 = py::object(py::dtype::of<float>().attr("type")).release();
    if (!py::type::handle_of(value).is(float32) && !PyFloat_Check(value.ptr())) return false;
    const auto x = static_cast<float>(PyFloat_AsDouble(value.ptr()));
    return std::memcpy(to, &x, sizeof x), true;
  }

  const std::byte* shaped(const char* name, const py::array& array, const Leaf& leaf) const {
    if (static_cast<size_t>(array.ndim()) == leading_.size() + leaf.shape.size() &&
        std::equal(leading_.begin(), leading_.end(), array.shape()) &&
        std::equal(leaf.shape.begin(), leaf.shape.end(), array.shape() + leading_.size())) {
      return static_cast<const std::byte*>(array.data());
    }
    const py::object wanted = py::tuple(py::cast(leading_)) + py::tuple(py::cast(leaf.shape));
    fail(name, leaf.column.path, " must have shape ", std::string(py::str(wanted)), ", not ",
         std::string(py::str(array.attr("shape"))));
  }

  const Shape& leading_;
  const py::object& conform_;
  std::vector<py::array> kept_;
  std::array<uint64_t, 8> scalars_;
  size_t used_ = 0;
};

// Observations and actions of nested spaces come and go as lists of their leaves.
class BoundReplay {
 public:
  BoundReplay(std::vector<Leaf> obs, std::vector<Leaf> actions, bool nested, size_t mask_size, Shape step_shape,
              bool skip_resets, const Replay::Settings& settings, uint64_t key, py::object conform)
      : replay({columns(obs), columns(actions), mask_size}, settings, key),
        obs_(std::move(obs)),
        actions_(std::move(actions)),
        mask_{{"", 'b', 1, mask_size}, py::dtype::of<bool>(), {static_cast<py::ssize_t>(mask_size)}},
        nested_(nested),
        skip_resets_(skip_resets),
        step_shape_(std::move(step_shape)),
        conform_(std::move(conform)),
        rows_{ConstArrays(obs_.size()), ConstArrays(actions_.size()), ConstArrays(obs_.size()), {}, {}, {}, {}},
        sample_{Arrays(obs_.size()), Arrays(actions_.size()), Arrays(obs_.size()), {}, {}, {}, {}, {}, {}} {}

  // One step of the environment, or real transitions of a shape [steps] or [steps][instances].
  void add(py::handle obs, py::handle actions, py::handle rewards, py::handle next_obs, py::handle terminated,
           py::handle truncated, py::handle next_allowed, const Shape* shape) {
    Reader reader(shape ? *shape : step_shape_, conform_);
    reader.read("obs", obs, obs_, nested_, rows_.obs);
    reader.read("actions", actions, actions_, nested_, rows_.actions);
    reader.read("next_obs", next_obs, obs_, nested_, rows_.next_obs);
    rows_.rewards = reinterpret_cast<const float*>(reader.read("rewards", rewards, number_));
    rows_.terminated = reinterpret_cast<const bool*>(reader.read("terminated", terminated, flag_));
    rows_.truncated = reinterpret_cast<const bool*>(reader.read("truncated", truncated, flag_));
    if (mask_.column.count)
      rows_.next_allowed = reinterpret_cast<const bool*>(reader.read("next_allowed", next_allowed, mask_));
    const auto steps = static_cast<size_t>(shape ? shape->at(0) : 1);
    const auto instances = static_cast<size_t>(shape                 ? (shape->size() > 1 ? shape->at(1) : 1)
                                               : step_shape_.empty() ? 1
                                                                     : step_shape_[0]);
    without_gil(work(steps * instances), [&] { replay.add(rows_, steps, instances, skip_resets_ && !shape); });
  }

  py::tuple sample(size_t count, size_t n_step, double beta) {
    require_memory(static_cast<double>(count) * static_cast<double>(2 * replay.ring.row_bytes + 20), "batch_size");
    const auto fresh = [&](const std::vector<Leaf>& leaves, Arrays& out) -> py::object {
      if (!nested_) return allocate(leaves[0], count, out[0]);
      py::list parts;
      for (size_t k = 0; k < leaves.size(); ++k) parts.append(allocate(leaves[k], count, out[k]));
      return parts;
    };
    const auto plain = [&]<class T>(const Leaf& leaf, T*& out) { return allocate(leaf, count, out); };
    py::tuple batch =
        py::make_tuple(fresh(obs_, sample_.obs), fresh(actions_, sample_.actions), plain(number_, sample_.rewards),
                       fresh(obs_, sample_.next_obs), plain(flag_, sample_.terminated),
                       plain(number_, sample_.discounts), plain(index_, sample_.ids), plain(number_, sample_.weights),
                       mask_.column.count ? plain(mask_, sample_.next_allowed) : py::none());
    without_gil(work(count), [&] { replay.sample(count, n_step, beta, sample_); });
    return batch;
  }

  void visit(Archive& archive) { replay.visit(archive); }

  Replay replay;

 private:
  static std::vector<Column> columns(const std::vector<Leaf>& leaves) {
    std::vector<Column> all;
    for (const Leaf& leaf : leaves) all.push_back(leaf.column);
    return all;
  }

  template <class T>
  py::object allocate(const Leaf& leaf, size_t count, T*& out) {
    dimensions_.assign(1, count);
    dimensions_.insert(dimensions_.end(), leaf.shape.begin(), leaf.shape.end());
    py::array array = empty(leaf.dtype, dimensions_);
    out = static_cast<T*>(array.mutable_data());
    return array;
  }

  double work(size_t rows) const { return static_cast<double>(rows * (10 + replay.ring.row_bytes / 8)); }

  const std::vector<Leaf> obs_, actions_;
  const Leaf mask_, number_{{"", 'f', 4, 1}, py::dtype::of<float>(), {}},
      flag_{{"", 'b', 1, 1}, py::dtype::of<bool>(), {}}, index_{{"", 'i', 8, 1}, py::dtype::of<int64_t>(), {}};
  const bool nested_, skip_resets_;
  const Shape step_shape_;
  const py::object conform_;  // converts to the rarer dtypes
  Rows rows_;
  Sample sample_;
  std::vector<size_t> dimensions_;
};

}  // namespace

void bind_replay(py::module_& m) {
  using Self = Exclusive<BoundReplay>;
  using py::handle;
  py::class_<Leaf>(m, "Leaf").def(py::init([](std::string path, py::dtype dtype, Shape shape, size_t count,
                                              std::vector<int64_t> low, std::vector<int64_t> high) {
    return Leaf{{path, dtype.kind(), static_cast<size_t>(dtype.itemsize()), count, low, high}, dtype, shape};
  }));
  py::class_<Self> cls(m, "Replay");
  bind_archive(cls);
  cls.def(py::init([](std::vector<Leaf> obs, std::vector<Leaf> actions, bool nested, size_t mask_size, Shape step_shape,
                      bool skip_resets, size_t capacity, double gamma, std::optional<double> alpha, uint64_t key,
                      py::object conform) {
       return Self(std::make_unique<BoundReplay>(obs, actions, nested, mask_size, step_shape, skip_resets,
                                                 Replay::Settings{capacity, gamma, alpha}, key, conform));
     }))
      .def("add",
           [](Self& self, handle obs, handle actions, handle rewards, handle next_obs, handle terminated,
              handle truncated, handle allowed) {
             self.use()->add(obs, actions, rewards, next_obs, terminated, truncated, allowed, nullptr);
           })
      .def("extend",
           [](Self& self, const Shape& shape, handle obs, handle actions, handle rewards, handle next_obs,
              handle terminated, handle truncated, handle allowed) {
             self.use()->add(obs, actions, rewards, next_obs, terminated, truncated, allowed, &shape);
           })
      .def("sample",
           [](Self& self, size_t count, size_t n_step, double beta) { return self.use()->sample(count, n_step, beta); })
      .def("set_priorities",
           [](Self& self, handle indices, handle priorities) {
             const auto ids = checked<int64_t>("indices", indices);
             const auto count = static_cast<size_t>(ids.size());
             const auto values = checked<double>("priorities", priorities);
             if (static_cast<size_t>(values.size()) != count) require_shape("priorities", values, {count});
             self.use()->replay.set_priorities({ids.data(), count}, values.data());
           })
      .def("end_episodes",
           [](Self& self, const std::optional<Array<bool>>& mask) {
             self.use()->replay.ring.end_episodes(mask ? std::span(mask->data(), static_cast<size_t>(mask->size()))
                                                       : std::span<const bool>{});
           })
      .def("__len__", [](Self& self) { return self.use()->replay.ring.size(); });
}

}  // namespace rlfast

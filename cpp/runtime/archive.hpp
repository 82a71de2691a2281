// The one description of an object's state, under save, load, pickle and copy. An object lists its fields in
// visit(Archive&), in an order that no SIMD width or thread count affects. Loading goes into a new object.
#pragma once

#include <cmath>
#include <cstring>
#include <map>
#include <type_traits>
#include <variant>

#include "runtime/errors.hpp"
#include "runtime/matrix.hpp"

namespace rlfast {

class Archive {
 public:
  using Array = std::variant<std::vector<float>, std::vector<double>, std::vector<int64_t>, std::vector<uint64_t>,
                             std::vector<uint8_t>>;
  using Arrays = std::map<std::string, Array>;

  Archive() = default;
  explicit Archive(Arrays saved) : arrays(std::move(saved)), loading(true) {}

  // A field of `count` numbers, where at(i) is a reference to number i.
  template <class At>
  void field(const std::string& name, size_t count, At at) {
    using T = std::remove_reference_t<decltype(at(0))>;
    if (!loading) {
      auto& out = arrays[name].emplace<std::vector<T>>(count);
      for (size_t i = 0; i < count; ++i) out[i] = at(i);
      return;
    }
    const auto* in = std::get_if<std::vector<T>>(&find(name));
    require(in && in->size() == count, name);
    for (size_t i = 0; i < count; ++i) {
      require(std::isfinite(static_cast<double>((*in)[i])), name);
      at(i) = (*in)[i];
    }
  }

  template <class Container>
  void field(const std::string& name, Container& numbers) {
    field(name, numbers.size(), [&](size_t i) -> auto& { return numbers[i]; });
  }

  // A field of `count` entries of `size` bytes, where at(i) points to entry i.
  template <class At>
  void bytes(const std::string& name, size_t count, size_t size, At at) {
    if (!loading) {
      auto& out = arrays[name].emplace<std::vector<uint8_t>>(count * size);
      for (size_t i = 0; i < count; ++i) std::memcpy(out.data() + i * size, at(i), size);
      return;
    }
    const auto* in = std::get_if<std::vector<uint8_t>>(&find(name));
    require(in && in->size() == count * size, name);
    for (size_t i = 0; i < count; ++i) std::memcpy(at(i), in->data() + i * size, size);
  }

  // A field whose length varies.
  template <class Container>
  void list(const std::string& name, Container& numbers) {
    numbers.resize(length(name, numbers.size()));
    field(name, numbers);
  }

  template <class T>
  void number(const std::string& name, T& x) {
    field(name, 1, [&](size_t) -> auto& { return x; });
  }

  void count(const std::string& name, int64_t& n) {
    number(name, n);
    require(0 <= n && n <= int64_t{1} << 62, name);
  }

  // The length that a field of varying length has, or is about to have.
  size_t length(const std::string& name, size_t current) const {
    return loading ? std::visit([](const auto& saved) { return saved.size(); }, find(name)) : current;
  }

  static void require(bool valid, const std::string& name) {
    if (!valid) fail("the saved '", name, "' has the wrong type, size or values");
  }

  Arrays arrays;
  const bool loading = false;

 private:
  const Array& find(const std::string& name) const {
    const auto found = arrays.find(name);
    if (found == arrays.end()) fail("the saved '", name, "' is missing");
    return found->second;
  }
};

}  // namespace rlfast

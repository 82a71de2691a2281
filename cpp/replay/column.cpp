#include "replay/column.hpp"

#include <cstring>

#include "runtime/errors.hpp"

namespace rlfast {
namespace {

// The first row with a number that is not valid(number, its place), or `rows`.
template <class T, class Valid>
size_t first_bad(const std::byte* entries, size_t rows, size_t count, size_t stride, Valid valid) {
  const auto all_valid = [&](const std::byte* start, size_t n) {
    T faults = 0;
    for (size_t i = 0; i < n; ++i) {
      T x;
      std::memcpy(&x, start + i * sizeof(T), sizeof(T));
      faults |= !valid(x, i);
    }
    return !faults;
  };
  if (stride == count * sizeof(T) && all_valid(entries, rows * count)) return rows;
  size_t row = 0;
  while (row < rows && all_valid(entries + row * stride, count)) ++row;
  return row;
}

// Calls f with an integer of that size.
template <class F>
size_t with_integer(size_t size, bool is_signed, F f) {
  if (size == 1) return is_signed ? f(int8_t{}) : f(uint8_t{});
  if (size == 2) return is_signed ? f(int16_t{}) : f(uint16_t{});
  if (size == 4) return is_signed ? f(int32_t{}) : f(uint32_t{});
  return f(int64_t{});
}

}  // namespace

void Column::check(const char* owner, const std::byte* entries, size_t rows, size_t stride) const {
  if (kind != 'f' && low.empty()) return;
  const size_t bad = with_integer(item_size, kind != 'u', [&]<class T>(T) {
    const auto search = [&](auto valid) { return first_bad<T>(entries, rows, count, stride, valid); };
    if (kind == 'f') {  // infinities and NaNs have every bit of the exponent set
      constexpr auto kExponent = static_cast<T>(sizeof(T) == 2   ? 0x7c00
                                                : sizeof(T) == 4 ? 0x7f800000
                                                                 : 0x7ff0000000000000);
      return search([](T bits, size_t) { return (bits & kExponent) != kExponent; });
    }
    if (count == 1) return search([least = low[0], most = high[0]](T x, size_t) { return (least <= x) & (x <= most); });
    return search([&](T x, size_t i) { return low[i % count] <= x && x <= high[i % count]; });
  });
  if (bad == rows) return;
  if (kind == 'f') fail(owner, path, " must be finite, and in row ", bad, " it is not");
  if (count > 1) fail(owner, path, " must be in its space, and in row ", bad, " it is not");
  fail(owner, path, " must be from ", low[0], " to ", high[0], ", and in row ", bad, " it is not");
}

}  // namespace rlfast

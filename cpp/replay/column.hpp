// One array of an observation or an action, in any of NumPy's real types. Replay moves it as bytes.
#pragma once

#include <cstddef>
#include <string>

#include "runtime/matrix.hpp"

namespace rlfast {

struct Column {
  // Throws, naming `owner`, unless the numbers are finite and in range. Entries are `stride` bytes apart.
  void check(const char* owner, const std::byte* entries, size_t rows, size_t stride) const;

  size_t bytes() const { return count * item_size; }

  std::string path;  // within a Dict or a Tuple, such as "['goal']"
  char kind;         // NumPy's: b, i, u or f
  size_t item_size, count;
  std::vector<int64_t> low = {}, high = {};  // of each number, if they are discrete
};

// The same columns of several rows: where each array starts.
using Arrays = std::vector<std::byte*>;
using ConstArrays = std::vector<const std::byte*>;

}  // namespace rlfast

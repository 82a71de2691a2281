#pragma once

#include <memory>
#include <span>

namespace rlfast {

// Numbers that never change, in memory that someone else owns, so that a large table is held once.
template <class T>
struct Shared : std::span<const T> {
  std::shared_ptr<const void> owner;
};

}  // namespace rlfast

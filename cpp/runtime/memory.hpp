// Memory for arrays: aligned to a cache line, and on huge pages when it is large.
#pragma once

#include <cstddef>
#include <vector>

namespace rlfast {

inline constexpr std::size_t kCacheLine = 64;

void* allocate_bytes(std::size_t bytes);
void free_bytes(void* memory);

template <class T>
struct Allocator {
  using value_type = T;
  Allocator() = default;
  template <class U>
  Allocator(const Allocator<U>&) {}
  T* allocate(std::size_t n) { return static_cast<T*>(allocate_bytes(n * sizeof(T))); }
  void deallocate(T* p, std::size_t) { free_bytes(p); }
  bool operator==(const Allocator&) const = default;
};

template <class T>
using Buffer = std::vector<T, Allocator<T>>;

}  // namespace rlfast

#include "runtime/memory.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <new>

namespace rlfast {

// Touching fresh memory in 4 kB pages takes longer than a rollout takes to fill it.
void* allocate_bytes(std::size_t bytes) {
  constexpr std::size_t kHugePage = 2 << 20;
  const std::size_t unit = bytes >= kHugePage / 2 ? kHugePage : kCacheLine;
  const std::size_t rounded = bytes ? (bytes + unit - 1) / unit * unit : unit;
  void* memory = std::aligned_alloc(unit, rounded);
  if (!memory) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  if (unit == kHugePage) madvise(memory, rounded, MADV_HUGEPAGE);
#endif
  return memory;
}

void free_bytes(void* memory) { std::free(memory); }

}  // namespace rlfast

#include "runtime/errors.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>

namespace rlfast {

double memory_limit() {
  static const double machine = [] {
    const double physical = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
    double container;
    return std::ifstream("/sys/fs/cgroup/memory.max") >> container ? std::min(physical, container) : physical;
  }();
  rlimit address_space;
  getrlimit(RLIMIT_AS, &address_space);
  return std::min(machine, static_cast<double>(address_space.rlim_cur));
}

void require_memory(double bytes, std::string_view setting) {
  constexpr double kAlwaysFits = 1 << 24;
  if (bytes <= kAlwaysFits || bytes <= memory_limit()) return;
  const auto gigabytes = [](double n) { return std::round(n / 1e8) / 10; };
  fail<TooLarge>(setting, " needs ", gigabytes(bytes), " GB of memory, and there is ", gigabytes(memory_limit()),
                 " GB");
}

}  // namespace rlfast

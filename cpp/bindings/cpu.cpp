// The probe that chooses a core. It defines no class, so it can be loaded beside any of them.
#include <pybind11/pybind11.h>

#include <string_view>

namespace {

bool can_run([[maybe_unused]] std::string_view level) {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi") &&
                    __builtin_cpu_supports("bmi2");
  if (level == "avx2") return avx2;
  if (level == "avx512") {
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl");
  }
#endif
  return true;
}

}  // namespace

PYBIND11_MODULE(cpu, m) {
  m.attr("version") = RLFAST_VERSION;
  m.attr("built_levels") = RLFAST_LEVELS;
  m.def("can_run", &can_run);
}

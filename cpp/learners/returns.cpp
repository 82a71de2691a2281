#include "learners/returns.hpp"

#include "runtime/threads.hpp"

namespace rlfast {
namespace {

// out[i] = rule(i, g, whether the episode goes on in the next row, out there), from the last step back.
template <class Rule>
void scan_back(const Rewards& data, double gamma, double* __restrict out, Rule rule) {
  const size_t n = data.instances;
  // As bytes, since the compiler does not vectorise loads of bool.
  const auto* terminated = reinterpret_cast<const uint8_t*>(data.terminated);
  const auto* truncated = reinterpret_cast<const uint8_t*>(data.truncated);
  const auto discount = [=](size_t i) { return terminated[i] ? 0 : gamma; };
  if (data.steps == 0) return;
  for (size_t i = (data.steps - 1) * n; i < data.steps * n; ++i) out[i] = rule(i, discount(i), false, 0.0);
  for (size_t step = data.steps - 1; step--;) {
    for (size_t i = step * n; i < (step + 1) * n; ++i) out[i] = rule(i, discount(i), !truncated[i], out[i + n]);
    if (step % 64 == 0) checkpoint(64.0 * static_cast<double>(n));
  }
}

}  // namespace

void discounted_returns(const Rewards& data, const double* next_values, double gamma, double* out) {
  scan_back(data, gamma, out, [=, rewards = data.rewards](size_t i, double g, bool goes_on, double later) {
    const double stand_in = next_values[i];
    return rewards[i] + g * (goes_on ? later : stand_in);
  });
}

void advantages(const Rewards& data, const double* values, const double* next_values, double gamma, double lam,
                double* out) {
  scan_back(data, gamma, out, [=, rewards = data.rewards](size_t i, double g, bool goes_on, double later) {
    return rewards[i] + g * next_values[i] - values[i] + g * (goes_on ? lam : 0) * later;
  });
}

}  // namespace rlfast

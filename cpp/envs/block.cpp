#include "envs/block.hpp"

#include "runtime/simd.hpp"

namespace rlfast {

size_t Block::rows(const Dynamics& dynamics) {
  return dynamics.state_size + dynamics.obs_size + dynamics.action_size() + 3;
}

double Block::bytes_per_lane(const Dynamics& dynamics) {
  return static_cast<double>(rows(dynamics) * sizeof(double) + sizeof(Pcg64) + sizeof(Block) / kMaxLanes);
}

Block::Block(const Task& task, size_t capacity)
    : dynamics_(task.dynamics.get()), max_episode_steps_(task.max_episode_steps), table_(rows(*dynamics_), capacity) {
  size = capacity;
  rng.resize(capacity);
  state = table_;
  obs = state.from_row(dynamics_->state_size);
  actions = obs.from_row(dynamics_->obs_size);
  const auto rest = actions.from_row(dynamics_->action_size());
  rewards = rest[0], lengths = rest[1], returns = rest[2];
}

void Block::reset(Mask which, std::span<const double> options) {
  dynamics_->reset(*this, which, options);
  for_each_lane(which, [&](size_t lane) { lengths[lane] = returns[lane] = 0; });
  terminated &= ~which;
  truncated &= ~which;
}

RLFAST_KERNEL void Block::step(Mask which, double weight) {
  terminated = dynamics_->step(*this, which);
  Mask timed_out = 0;
  for_each_vector(size, [=, &timed_out, length = lengths, total = returns, reward = rewards,
                         limit = max_episode_steps_](size_t lane) {
    const Doubles steps = load(length + lane) + select(vector_mask(which, lane), Doubles(1.0), Doubles(0.0));
    store(length + lane, steps);
    store(total + lane, fma(load(reward + lane), weight, load(total + lane)));
    timed_out |= (steps >= limit).mask() << lane;
  });
  truncated = timed_out & which;
}

void Block::remove(size_t lane) {
  const size_t last = --size;
  for (size_t row = 0, count = rows(*dynamics_); row < count; ++row) table_[row][lane] = table_[row][last];
  rng[lane] = rng[last];
  streams.a[lane] = streams.a[last];
  streams.b[lane] = streams.b[last];
}

}  // namespace rlfast

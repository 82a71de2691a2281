#include "learners/rollout.hpp"

#include "runtime/transpose.hpp"

namespace rlfast {
namespace {

// Writes one transition of every lane at `row`, once the actions are chosen.
void transition(Block& block, const double* log_probs, const TransitionArrays& out, size_t row) {
  const Dynamics& dynamics = block.dynamics();
  const auto write_mask = [&](bool* to) {
    if (block.allowed && to)
      from_lanes(block.allowed, dynamics.num_actions, block.size, to + row * dynamics.num_actions);
  };
  write_elements(block.obs, dynamics.obs_size, block.size, out.obs, row);
  write_elements(block.actions, dynamics.action_size(), block.size, out.actions, row);
  write_mask(out.allowed);
  block.clip_actions();
  block.step(block.all());
  write_elements(block.obs, dynamics.obs_size, block.size, out.next_obs, row);
  write_mask(out.next_allowed);
  std::copy_n(block.rewards, block.size, out.rewards + row);
  std::copy_n(log_probs, block.size, out.log_probs + row);
  from_mask(block.terminated, block.size, out.terminated + row);
  from_mask(block.truncated, block.size, out.truncated + row);
}

// Each list is in the order of its rows, and so is the result.
std::vector<Ending> merge(std::vector<std::vector<Ending>>& lists, size_t steps, size_t instances) {
  if (lists.size() == 1) return std::move(lists[0]);
  std::vector<Ending> merged;
  std::vector<size_t> taken(lists.size());
  for (size_t step = 1; step <= steps; ++step) {
    for (size_t i = 0; i < lists.size(); ++i) {
      for (size_t& k = taken[i]; k < lists[i].size() && lists[i][k].row < step * instances; ++k)
        merged.push_back(lists[i][k]);
    }
  }
  return merged;
}

// Wide groups spread a step's fixed costs; narrow ones give a small batch to several threads.
size_t group_size_for(size_t episodes) {
  return std::min(episodes, std::clamp(std::bit_floor(episodes / 4), kWidestVector, kMaxLanes));
}

}  // namespace

std::vector<Ending> rollout(VectorEnv& env, const Policy& policy, size_t steps, const TransitionArrays& out) {
  const Dynamics& dynamics = *env.task.dynamics;
  const double cost = dynamics.cost + policy.cost + static_cast<double>(dynamics.obs_size) / 2;
  const size_t threads =
      policy.interpreted ? 1 : threads_for(static_cast<double>(env.num_envs * steps) * cost, env.threads);
  // A task's blocks fit in the cache together, and write long runs of each array.
  const size_t group =
      policy.interpreted ? env.blocks.size() : std::min<size_t>(ceil_div(env.blocks.size(), threads), 16);
  std::vector<std::vector<Ending>> endings(ceil_div(env.blocks.size(), group));
  PerThread<Tape> tapes(threads);

  parallel_for(endings.size(), threads, [&](size_t task, size_t thread) {
    Tape& tape = tapes.get(thread, [&] { return policy.tape(env.blocks[0].size); });
    const auto blocks = std::span(env.blocks).subspan(task * group, std::min(group, env.blocks.size() - task * group));
    Buffer<double> log_probs(blocks.size() * kMaxLanes);
    std::vector<Request> requests;
    for (Block& block : blocks)
      requests.push_back({block.situation(), block.actions, &log_probs[requests.size() * kMaxLanes]});
    std::vector<Ending> ended;
    for (size_t step = 0; step < steps; ++step) {
      for (Block& block : blocks) {
        if (block.ended()) block.reset(block.ended());  // first, so that no row is a reset
      }
      if (policy.interpreted) policy.act_together(requests);
      for (size_t b = 0; b < blocks.size(); ++b) {
        Block& block = blocks[b];
        const size_t row = step * env.num_envs + (task * group + b) * kMaxLanes;
        if (!policy.interpreted)
          policy.act(requests[b].situation, block.streams, tape, block.actions, requests[b].log_probs);
        transition(block, requests[b].log_probs, out, row);
        for_each_lane(block.ended(), [&](size_t lane) {
          ended.push_back({row + lane, block.returns[lane], static_cast<int64_t>(block.lengths[lane])});
        });
        if (env.autoreset == Autoreset::kSameStep && block.ended()) block.reset(block.ended());
        checkpoint(from_index(padded(block.size)) * cost);
      }
    }
    endings[task] = std::move(ended);
  });
  return merge(endings, steps, env.num_envs);
}

Episodes::Episodes(Task task_, std::shared_ptr<const Policy> policy, size_t count_, size_t threads_)
    : task(std::move(task_)),
      count(count_),
      group_size(task.dynamics->interpreted ? 1 : group_size_for(count)),
      threads(threads_),
      returns(count),
      lengths(count),
      truncated(count),
      policy_(std::move(policy)),
      scratches_(threads) {}

void Episodes::play(uint64_t key, uint64_t first, double gamma) {
  play(key, first, gamma, [](size_t, auto player) { player(nullptr); });
}

void Episodes::play_group(size_t group, uint64_t key, uint64_t first, double gamma, Scratch& scratch,
                          Recorder* recorder) {
  Block& block = scratch.block;
  const size_t offset = group * group_size;
  block.size = std::min(group_size, count - offset);
  std::array<uint8_t, kMaxLanes> episodes;
  std::iota(episodes.begin(), episodes.end(), uint8_t{0});
  for (size_t lane = 0; lane < block.size; ++lane) block.seed(lane, keyed_seed(key, first + offset + lane));
  block.reset(block.all());

  const double cost = task.dynamics->cost + policy_->cost;
  for (double discount = 1; block.size; discount = next_discount(discount, gamma)) {
    policy_->act(block.situation(), block.streams, scratch.tape, block.actions, nullptr);
    if (recorder) recorder->acted(block, episodes);
    block.clip_actions();
    block.step(block.all(), discount);
    if (recorder) recorder->stepped(block);
    checkpoint(static_cast<double>(padded(block.size)) * cost);

    for (Mask ended = block.ended(); ended;) {
      const size_t lane = static_cast<size_t>(std::bit_width(ended)) - 1;  // from the top, so that live lanes fill in
      const size_t episode = offset + episodes[lane];
      returns[episode] = block.returns[lane];
      lengths[episode] = static_cast<int64_t>(block.lengths[lane]);
      truncated[episode] = !(block.terminated >> lane & 1);
      block.remove(lane);
      episodes[lane] = episodes[block.size];
      ended ^= Mask{1} << lane;
    }
  }
}

}  // namespace rlfast

#include "learners/run.hpp"

#include <numeric>

namespace rlfast {
namespace {

constexpr size_t kKeptEpisodes = 10'000'000, kRecentEpisodes = 100;

}  // namespace

void History::add(const Episode& episode) {
  if (episodes.size() >= kKeptEpisodes) episodes.pop_front();
  episodes.push_back(episode);
}

void History::add_loss(double loss) {
  if (losses.size() >= kKeptEpisodes) losses.pop_front();
  losses.push_back(loss);
}

std::optional<double> History::recent_mean() const {
  if (episodes.size() < kRecentEpisodes) return {};
  const auto add_return = [](double sum, const Episode& episode) { return sum + episode.total; };
  return std::accumulate(episodes.end() - kRecentEpisodes, episodes.end(), 0.0, add_return) / kRecentEpisodes;
}

void History::visit(Archive& archive) {
  archive.list("history.losses", losses);
  episodes.resize(archive.length("history.returns", episodes.size()));
  archive.field("history.returns", episodes.size(), [&](size_t i) -> auto& { return episodes[i].total; });
  archive.field("history.lengths", episodes.size(), [&](size_t i) -> auto& { return episodes[i].length; });
  archive.field("history.steps", episodes.size(), [&](size_t i) -> auto& { return episodes[i].end; });
}

bool Recorded::starts_at(size_t row, Matrix<const double> seen) const {
  const auto same = [&](const auto* all) {
    for (size_t k = 0; k < obs_size; ++k) {
      if (static_cast<double>(all[row * obs_size + k]) != seen[k][0]) return false;
    }
    return true;
  };
  return std::visit(same, obs);
}

void require_storable(size_t length, size_t bytes) {
  constexpr size_t kLongest = 10'000'000;
  if (length > kLongest) fail("an episode has passed ", kLongest, " steps, too long to store: set max_episode_steps");
  require_memory(from_index(bytes), "an episode without a lower max_episode_steps");
}

bool Run::reached(const Budget& budget) const {
  if (steps >= budget.steps || episodes >= budget.episodes) return true;
  return budget.target_return && history.recent_mean() >= *budget.target_return;
}

void Run::advance(const Budget& budget, std::chrono::duration<double> time) {
  using Clock = std::chrono::steady_clock;
  for (const auto start = Clock::now(); !reached(budget) && Clock::now() - start < time;) learn(budget);
}

void Run::visit(Archive& archive) {
  archive.count("steps", steps);
  archive.count("episodes", episodes);
  history.visit(archive);
}

}  // namespace rlfast

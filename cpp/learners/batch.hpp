// A batch of whole episodes with the return G_t of every step. Steps are packed without gaps into pages, so memory
// follows the steps played, however much the lengths differ, and a page is one batch for a model.
#pragma once

#include <atomic>

#include "learners/rollout.hpp"

namespace rlfast {

class Batch {
 public:
  static constexpr size_t kPageSize = 256;

  // Consecutive time steps of one group. A step has a column for each episode still running.
  struct Page {
    Table<double> obs;
    Matrix<double> allowed, actions;
    double* returns;
    std::array<uint8_t, kPageSize + kMaxLanes> episodes;  // within the group
    size_t size, first_step;
  };

  // Whole time steps of a page.
  struct Slice {
    const Page* page;
    size_t begin, size, first_step;
    const uint8_t* widths;   // columns of each time step
    const int64_t* lengths;  // of the group's episodes
  };

  Batch(Task task, std::shared_ptr<const Policy> policy, size_t count, double gamma, size_t threads);
  ~Batch();

  // Replaces the batch by episodes first, first + 1, ...
  void play(uint64_t key, uint64_t first);

  Episodes episodes;
  std::vector<Slice> slices;        // one per page
  std::vector<double> return_sums;  // Σ_n G_t, for each t

 private:
  class Group;

  double gamma_;
  std::vector<Group> groups_;
  std::atomic<size_t> pages_ = 0;
};

}  // namespace rlfast

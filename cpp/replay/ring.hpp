// The latest transitions of any number of instances, in the order of their arrival. A row's id counts all rows ever.
//
// A row holds one observation. If the instance's next row starts at its successor, it links to that row; otherwise its
// successor is a "tail", in a pool. Either is newer than the row, so a successor is never lost. An n-step window
// follows the links, and so stays within one episode of one instance.
#pragma once

#include <cstring>
#include <memory>
#include <span>

#include "replay/column.hpp"
#include "runtime/archive.hpp"

namespace rlfast {

struct RowFormat {
  std::vector<Column> obs, actions;
  size_t mask_size;
};

// Each array has an entry for each row.
struct Rows {
  ConstArrays obs, actions, next_obs;
  const float* rewards;
  const bool *terminated, *truncated, *next_allowed;
};

class Ring {
 public:
  // The start of a row. Its observation, action and mask follow.
  struct Head {
    float reward;
    uint32_t link;  // how many rows ahead the successor is, or its place in the pool
    bool linked, terminated;
    bool latest;  // of its instance, which holds on to the tail
  };

  Ring(RowFormat format, size_t capacity);

  // Stores [steps][instances] rows, or throws and stores none. With `skip_resets`, it leaves out each row that looks
  // like a next-step autoreset: one from the last observation of an ended episode, with no reward and no flag.
  void add(const Rows& rows, size_t steps, size_t instances, bool skip_resets, size_t first_instance = 0);

  // These instances' next rows are real transitions of new episodes. No flags at all mean every instance.
  void end_episodes(std::span<const bool> which);

  void visit(Archive& archive);

  size_t size() const { return std::min(static_cast<size_t>(added), capacity); }
  int64_t oldest() const { return added - static_cast<int64_t>(size()); }
  size_t wrap(size_t slot) const { return slot >= capacity ? slot - capacity : slot; }
  size_t slot_of(int64_t id) const { return wrap(next_slot_ + capacity - static_cast<size_t>(added - id)); }
  int64_t id_of(size_t slot) const { return added - 1 - static_cast<int64_t>(wrap(next_slot_ + capacity - 1 - slot)); }

  std::byte* row(size_t slot) const { return rows_.get() + slot * row_bytes; }
  Head& head(size_t slot) const { return *reinterpret_cast<Head*>(row(slot)); }
  const std::byte* successor(size_t slot) const {
    const Head& h = head(slot);
    return h.linked ? row(wrap(slot + h.link)) + sizeof(Head) : &tails_[h.link * obs_bytes];
  }

  const RowFormat format;
  const size_t capacity, obs_bytes, action_bytes, row_bytes;
  int64_t added = 0;

 private:
  struct Instance {
    int64_t last = -1;  // the id of its latest row
    int64_t phase = kFresh;
    uint32_t tail = 0;  // which holds that row's successor
  };
  static constexpr int64_t kFresh = 0, kRunning = 1, kEnded = 2;

  void check(const Rows& rows, size_t count) const;
  void make_room(size_t rows, size_t instances);
  void add_row(const Rows& rows, size_t index, Instance& instance, bool skip_resets);
  uint32_t take_tail();

  std::unique_ptr<std::byte, void (*)(void*)> rows_;  // not cleared, so that memory is only taken as it fills
  size_t next_slot_ = 0;
  std::vector<Instance> instances_;
  Buffer<std::byte> tails_;
  std::vector<uint32_t> free_tails_;
  size_t tail_count_ = 0;
};

// A call of memcpy takes longer than a short entry does to copy.
inline void copy_bytes(std::byte* to, const std::byte* from, size_t size) {
  const auto both_ends = [=]<size_t N>(std::integral_constant<size_t, N>) {
    std::memcpy(to, from, N), std::memcpy(to + size - N, from + size - N, N);
  };
  if (size > 32 || size < 4) return static_cast<void>(std::memcpy(to, from, size));
  if (size >= 16) return both_ends(std::integral_constant<size_t, 16>{});
  if (size >= 8) return both_ends(std::integral_constant<size_t, 8>{});
  both_ends(std::integral_constant<size_t, 4>{});
}

}  // namespace rlfast

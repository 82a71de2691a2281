#include "runtime/random.hpp"

#include "runtime/math.hpp"

namespace rlfast {
namespace {

// SeedSequence's hash, whose constant changes with every use.
struct RunningHash {
  uint32_t constant, multiplier;

  uint32_t operator()(uint32_t value) {
    value ^= constant;
    constant *= multiplier;
    value *= constant;
    return value ^ (value >> 16);
  }
};

void mix_into(uint32_t& word, uint32_t other) {
  word = 0xca01f9dd * word - 0x4973f715 * other;
  word ^= word >> 16;
}

}  // namespace

Seed numpy_seed(std::span<const uint32_t> entropy, uint64_t offset) {
  size_t taken = 0;
  const auto next_word = [&] {  // of entropy + offset; `offset` carries
    offset += taken < entropy.size() ? entropy[taken++] : 0;
    const auto word = static_cast<uint32_t>(offset);
    offset >>= 32;
    return word;
  };

  RunningHash absorb{0x43b0d7e5, 0x931e8875};
  std::array<uint32_t, 4> pool;
  for (auto& word : pool) word = absorb(next_word());
  for (const auto& source : pool) {
    for (auto& word : pool) {
      if (&word != &source) mix_into(word, absorb(source));
    }
  }
  while (taken < entropy.size() || offset) {
    const uint32_t extra = next_word();
    for (auto& word : pool) mix_into(word, absorb(extra));
  }

  RunningHash emit{0x8b51f9dd, 0x58f38ded};
  Seed seed{};
  for (size_t i = 0; i < 8; ++i) seed[i / 2] |= uint64_t{emit(pool[i % 4])} << (i % 2 * 32);
  return seed;
}

RLFAST_KERNEL void ActionStreams::uniform(size_t lanes, double* out) {
  for_each_vector(lanes, [&](size_t lane) {
    auto first = load(&a[lane]), second = load(&b[lane]);
    store(out + lane, from_bits(xoroshiro(first, second) >> 12 | to_bits(1.0)) - 1.0);  // 52 bits make [1, 2)
    store(&a[lane], first);
    store(&b[lane], second);
  });
}

}  // namespace rlfast

"""rlfast's random streams written out in Python, so that Gymnasium can play the very episodes that rlfast plays."""

import hashlib

import numpy as np

from benchmarks.baselines.rollouts import play

WORD = 2**64 - 1


def split_mix(key, index):
    z = key + (index + 1) * 0x9E3779B97F4A7C15 & WORD
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & WORD
    z = (z ^ z >> 27) * 0x94D049BB133111EB & WORD
    return z ^ z >> 31


class Words(np.random.bit_generator.ISeedSequence):
    def __init__(self, words):
        self.words = words

    def generate_state(self, n_words, dtype):
        return np.array(self.words, np.uint64)


def xoroshiro(a, b):
    while True:
        yield ((a + b & WORD) >> 12) / 2**52
        b ^= a
        a, b = (a << 24 | a >> 40) & WORD ^ b ^ b << 16 & WORD, (b << 37 | b >> 27) & WORD


def key(seed, purpose):
    return int.from_bytes(hashlib.blake2b(f"{purpose} {seed:x}".encode(), digest_size=8).digest(), "little")


def generator(key, index):
    return np.random.Generator(np.random.PCG64(Words([split_mix(split_mix(key, index), k) for k in range(4)])))


def streams(seed, purpose, index):
    """The environment's generator and the actions' draws, for one instance or episode."""
    words = [split_mix(split_mix(key(seed, purpose), index), k) for k in range(4)]
    draws = xoroshiro(split_mix(*words[:2]), split_mix(*words[2:]))
    return generator(key(seed, purpose), index), draws.__next__


def same_episodes(env, probabilities, seed, purpose, indices):
    episodes = []
    for index in indices:
        env.unwrapped.np_random, uniform = streams(seed, purpose, index)
        episodes.append(play(env, probabilities, uniform))
    return episodes

"""Learning on Python environments, which takes too long for the tests."""

import functools

import numpy as np
import pytest

import rlfast as rl


def blackjack_optimum():
    """By recursion on Gymnasium's default rules: an endless deck, and a natural wins unless the dealer has one."""
    cards = [(card, (4 if card == 10 else 1) / 13) for card in range(1, 11)]

    def total(hard, ace):
        return hard + 10 if ace and hard <= 11 else hard

    @functools.cache
    def stick(own, hard, ace):
        if (dealer := total(hard, ace)) >= 17:
            return 1 if dealer > 21 else np.sign(own - dealer)
        return sum(p * stick(own, hard + card, ace or card == 1) for card, p in cards)

    @functools.cache
    def value(hard, ace, shown):
        if hard > 21:
            return -1
        hit = sum(p * value(hard + card, ace or card == 1, shown) for card, p in cards)
        return max(hit, stick(total(hard, ace), shown, shown == 1))

    def dealt(first, second, shown):
        if {first, second} == {1, 10}:
            return 1 - {1: 4 / 13, 10: 1 / 13}.get(shown, 0)
        return value(first + second, 1 in (first, second), shown)

    return sum(p * q * r * dealt(a, b, c) for a, p in cards for b, q in cards for c, r in cards)


def test_q_learning_comes_close_to_blackjacks_optimum(benchmark):
    agent = benchmark.pedantic(lambda: rl.Agent("Blackjack-v1", rl.QLearning(), seed=0).train(steps=1_000_000))
    mean = rl.evaluate("Blackjack-v1", agent.policy, episodes=200_000, seed=0).returns.mean()
    print(f"Blackjack: {mean:.4f}, and the optimum is {blackjack_optimum():.4f}")
    assert mean > blackjack_optimum() - 0.02


def test_ppo_lands(benchmark):
    pytest.importorskip("Box2D")
    agent = benchmark.pedantic(lambda: rl.Agent("LunarLander-v3", rl.PPO(), seed=0).train(steps=1_000_000))
    mean = rl.evaluate("LunarLander-v3", agent.policy, seed=0).returns.mean()
    print(f"LunarLander: {mean:.1f}")
    assert mean > 200

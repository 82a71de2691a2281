"""What every contender is given, so that all do the same work."""

import numpy as np

EPISODES, HORIZON, HIDDEN, GAMMA, RATE = 256, 500, 32, 0.99, 1e-5


def stepping(step, space, count):
    """Steps `count` instances with actions that were drawn beforehand."""
    rng, shape = np.random.default_rng(0), (max(16, 1024 // count), count, *space.shape)
    drawn = rng.integers(space.n, size=shape) if hasattr(space, "n") else rng.uniform(space.low, space.high, shape)
    actions = list(drawn.astype(space.dtype))

    def work():
        for action in actions:
            step(action)
        return len(actions) * count

    return work


def balancing_weights(model):
    """A CartPole policy whose episodes last all 500 steps, so that no contender pays for padding."""
    gap = np.array([1.0, 2.5, 30.0, 6.0])  # logit(right) - logit(left)
    if model == "linear":
        return {"weight": np.outer([-0.5, 0.5], [*gap, 0])}
    rng = np.random.default_rng(0)
    first, second = rng.normal(0, 0.5, (HIDDEN, 4)), rng.normal(0, 0.01, (2, HIDDEN))
    first[:8], second[:, :8] = gap / 8, [[-0.5], [0.5]]
    return {"0.weight": first, "0.bias": np.zeros(HIDDEN), "2.weight": second, "2.bias": np.zeros(2)}


def balancing_layers(model):
    """The same as float32 `[W, b]` or `[W1, b1, W2, b2]`, with inputs along the first axis."""
    weights = balancing_weights(model)
    arrays = [weights["weight"][:, :4], weights["weight"][:, 4]] if model == "linear" else weights.values()
    return [np.ascontiguousarray(array.T, np.float32) for array in arrays]

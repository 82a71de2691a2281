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


def random_mdp(states=100_000):
    rng = np.random.default_rng(0)
    columns = np.sort(rng.integers(states - 4, size=(states, 5, 5))) + np.arange(5)  # distinct successors
    return rng.random((states, 5)), rng.dirichlet(np.ones(5), (states, 5)), columns


def grid_mdp(side=300):
    y, x = np.divmod(np.arange(side * side), side)
    moves = np.stack(
        [
            (y + dy).clip(0, side - 1) * side + (x + dx).clip(0, side - 1)
            for dy, dx in ((-1, 0), (0, 1), (1, 0), (0, -1))
        ],
        1,
    )
    columns = moves[:, (np.arange(4)[:, None] + [0, 1, 3]) % 4]
    rewards = np.full((side * side, 4), -1.0)
    columns[-1], rewards[-1] = side * side - 1, 0
    return rewards, np.broadcast_to([0.8, 0.1, 0.1], columns.shape), columns


def sparse_mdp(name):
    """Return rewards[s, a] and a CSR matrix with one row per (s, a)."""
    import scipy.sparse

    rewards, probs, columns = {"random": random_mdp, "grid": grid_mdp}[name]()
    matrix = scipy.sparse.csr_matrix(
        (probs.ravel(), columns.ravel(), np.arange(rewards.size + 1) * columns.shape[2]),
        shape=(rewards.size, len(rewards)),
    )
    matrix.sum_duplicates()
    return rewards, matrix


CAPACITY = 1_000_000
PRIORITIES = np.random.default_rng(0).random(256, np.float32) + 0.01


def replay_rows(count, size):
    """Obs, actions, rewards, next_obs and both flags of consecutive steps. One row is not batched."""
    rng = np.random.default_rng(0)
    obs, flags = rng.random((count + 1, size), np.float32), np.zeros(count, bool)
    columns = obs[:-1], rng.integers(2, size=count), rng.random(count, np.float32), obs[1:], flags, flags
    return [column[0] for column in columns] if count == 1 else columns


def calls(call, count=50):
    def work():
        for _ in range(count):
            call()
        return count

    return work

"""The limit for linear learners: one Numba loop for each problem, with the environment fused into it.

They keep no history, give ties to the first action, and drop traces below 0.01.
"""

import gymnasium
import numpy as np
from numba import njit

EPSILON, TILINGS, TILES, LAMBDA, CUTOFF, LIMIT = 0.1, 8, 8, 0.9, 0.01, 200
SIDE = TILES + 1  # offset tilings need one more row and column
WEIGHTS = TILINGS * SIDE * SIDE
ORDERS = np.array([(i, j) for i in range(4) for j in range(4)], float)
FOURIER_RATES = 0.005 / np.maximum(1, np.linalg.norm(ORDERS, axis=1))
POWERS = np.array([(i, j) for i in range(4) for j in range(4 - i)])
GRID_FEATURES = np.array([np.prod((np.array(divmod(s, 5)) / 4) ** POWERS, 1) for s in range(25)])
jit = njit(fastmath=True, error_model="numpy")
inline = njit(fastmath=True, error_model="numpy", inline="always")


def grid_move(s, a):
    y, x = s // 5 + (a == 1) - (a == 0), s % 5 + (a == 3) - (a == 2)
    return min(4, max(0, y)) * 5 + min(4, max(0, x))


GRID_NEXT = np.array([[grid_move(s, a) for a in range(4)] for s in range(25)])


@inline
def draw(r):
    """One step of a 64-bit LCG: (new state, uniform in [0, 1))."""
    r = r * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return r, np.int64(r >> np.uint64(11)) * 2.0**-53


@inline
def car_step(x, v, action):
    v = min(0.07, max(-0.07, v + (action - 1) * 0.001 - 0.0025 * np.cos(3 * x)))
    x = min(0.6, max(-1.2, x + v))
    return x, 0.0 if x <= -1.2 and v < 0 else v


@inline
def choose3(u, q0, q1, q2):
    action = int(u * (3 / EPSILON)) if u < EPSILON else 0 if q0 >= q1 and q0 >= q2 else 1 if q1 >= q2 else 2
    return action, q0 if action == 0 else q1 if action == 1 else q2


@jit
def numba_tiles(steps, r, w, traces):
    """w[4 * tile + action]. Traces are a packed list; those below CUTOFF are dropped."""
    old, new = np.zeros(TILINGS, np.uint64), np.zeros(TILINGS, np.uint64)
    slot, index, z = np.full(len(w), -1), np.zeros(len(w), np.uint64), np.zeros(len(w))
    one, two = np.uint64(1), np.uint64(2)
    done = episodes = live = 0
    while done < steps:
        r, u = draw(r)
        x, v, action = -0.6 + 0.2 * u, 0.0, 0
        for k in range(live):
            slot[index[k]] = -1
        live = 0
        for t in range(LIMIT + 1):
            i, j = int((x + 1.2) * (TILES * TILINGS / 1.8)), int((v + 0.07) * (TILES * TILINGS / 0.14))
            q0 = q1 = q2 = 0.0
            for k in range(TILINGS):
                f = np.uint64(4 * (k * SIDE * SIDE + (i + k) // TILINGS * SIDE + (j + 3 * k % TILINGS) // TILINGS))
                new[k] = f
                q0, q1, q2 = q0 + w[f], q1 + w[f + one], q2 + w[f + two]
            r, u = draw(r)
            action, q = choose3(u, q0, q1, q2)
            terminated = x >= 0.5 and v >= 0
            if t > 0:
                step = -1.0 if terminated else q - 1.0
                for k in range(TILINGS):
                    step -= w[old[k]]
                step *= 0.2 / TILINGS
                if traces:
                    for k in range(TILINGS):
                        f = old[k]
                        if slot[f] < 0:
                            slot[f], index[live] = live, f
                            live += 1
                        z[np.uint64(slot[f])] = 1.0
                    for k in range(live - 1, -1, -1):
                        at = np.uint64(k)
                        w[index[at]] += step * z[at]
                        z[at] *= LAMBDA
                        if z[at] < CUTOFF:
                            live -= 1
                            slot[index[live]] = k
                            slot[index[at]] = -1
                            index[at], z[at] = index[live], z[live]
                else:
                    for k in range(TILINGS):
                        w[old[k]] += step
            if terminated or t == LIMIT:
                break
            for k in range(TILINGS):
                old[k] = new[k] + np.uint64(action)
            x, v = car_step(x, v, action)
        done, episodes = done + t, episodes + 1
    return done, episodes


@inline
def harmonics(angle):
    c, s = np.cos(angle), np.sin(angle)
    return (1.0, c, 2 * c * c - 1, c * (4 * c * c - 3)), (0.0, s, 2 * s * c, s * (3 - 4 * s * s))


@jit
def numba_fourier(steps, r, w):
    """The 16 cosines come from two sin/cos pairs by angle addition."""
    old, new = np.zeros(16), np.zeros(16)
    done = episodes = 0
    while done < steps:
        r, u = draw(r)
        x, v, action = -0.6 + 0.2 * u, 0.0, 0
        for t in range(LIMIT + 1):
            cx, sx = harmonics((x + 1.2) * (np.pi / 1.8))
            cv, sv = harmonics((v + 0.07) * (np.pi / 0.14))
            for i in range(4):
                for j in range(4):
                    new[4 * i + j] = cx[i] * cv[j] - sx[i] * sv[j]
            q0 = q1 = q2 = previous = 0.0
            for k in range(16):
                q0, q1, q2 = q0 + w[0, k] * new[k], q1 + w[1, k] * new[k], q2 + w[2, k] * new[k]
                previous += w[action, k] * old[k]
            r, u = draw(r)
            new_action, q = choose3(u, q0, q1, q2)
            terminated = x >= 0.5 and v >= 0
            error = 0.0 if t == 0 else (-1.0 if terminated else q - 1.0) - previous
            for k in range(16):
                w[action, k] += error * FOURIER_RATES[k] * old[k]
                old[k] = new[k]
            if terminated or t == LIMIT:
                break
            action = new_action
            x, v = car_step(x, v, action)
        done, episodes = done + t, episodes + 1
    return done, episodes


@inline
def greedy(q, s):
    action, best = 0, q[s, 0]
    for a in range(1, 6):
        if q[s, a] > best:
            action, best = a, q[s, a]
    return action, best


@jit
def numba_taxi(steps, r, q, successor, reward, terminal, starts):
    done = episodes = 0
    while done < steps:
        r, u = draw(r)
        s = starts[int(u * len(starts))]
        for t in range(1, LIMIT + 1):  # noqa: B007
            r, u = draw(r)
            a = np.uint64(int(u * (6 / EPSILON)) if u < EPSILON else greedy(q, s)[0])
            new = successor[s, a]
            q[s, a] += 0.1 * (reward[s, a] + (0.0 if terminal[s, a] else 0.99 * greedy(q, new)[1]) - q[s, a])
            if terminal[s, a]:
                break
            s = new
        done, episodes = done + t, episodes + 1
    return done, episodes


@jit
def numba_td(steps, r, w):
    done = episodes = 0
    while done < steps:
        s = 0
        while s != 24:
            r, _ = draw(r)
            new = GRID_NEXT[s, r >> np.uint64(62)]
            error, discount = -1.0, 0.0 if new == 24 else 0.99
            for k in range(10):
                error += w[k] * (discount * GRID_FEATURES[new, k] - GRID_FEATURES[s, k])
            for k in range(10):
                w[k] += 0.01 * error * GRID_FEATURES[s, k]
            s, done = new, done + 1
        episodes += 1
    return done, episodes


def compiled(kernel, *args):
    rng = np.random.default_rng(0)
    return lambda: kernel(200_000, rng.integers(2**64, dtype=np.uint64), *args)[0]


def taxi_tables():
    env = gymnasium.make("Taxi-v4").unwrapped
    table = np.array([[env.P[s][a][0][1:] for a in range(6)] for s in range(500)], float)
    return (
        table[..., 0].astype(np.uint32),
        table[..., 1].copy(),
        table[..., 2].astype(bool),
        np.flatnonzero(env.initial_state_distrib).astype(np.uint32),
    )


def sarsa_tiles():
    return compiled(numba_tiles, np.zeros(4 * WEIGHTS), False)


def sarsa_lambda():
    return compiled(numba_tiles, np.zeros(4 * WEIGHTS), True)


def sarsa_fourier():
    return compiled(numba_fourier, np.zeros((3, 16)))


def q_taxi():
    return compiled(numba_taxi, np.zeros((500, 6)), *taxi_tables())


def td_polynomial():
    return compiled(numba_td, np.zeros(10))

"""The limit for REINFORCE: a loop for CartPole alone, with episodes in float32 SIMD lanes.

Its sine and cosine are short polynomials and its tanh a rational function, all with errors of about 1e-4.
"""

import numpy as np
from numba import njit

from benchmarks.workloads import EPISODES, GAMMA, HIDDEN, HORIZON, RATE, balancing_layers

f32, u32 = np.float32, np.uint32
FAST = {"fastmath": True, "error_model": "numpy"}
PARTS = 2  # of a batch, so that each stays in cache
LANES = EPISODES // PARTS


@njit(inline="always", **FAST)
def accelerations(force, sin, cos, spin):
    push = (force + f32(0.05) * spin * spin * sin) * f32(1 / 1.1)
    angular = (f32(9.8) * sin - cos * push) / (f32(2 / 3) - f32(0.05 / 1.1) * cos * cos)
    return push - f32(0.05 / 1.1) * angular * cos, angular


@njit(inline="always", **FAST)
def xorshift(r):
    r = u32(r ^ u32(r << u32(13)))
    r = u32(r ^ u32(r >> u32(17)))
    return u32(r ^ u32(r << u32(5)))


@njit(inline="always", **FAST)
def unit(r):
    return f32(np.int32(r >> u32(8))) * f32(2.0**-24)


@njit(inline="always", **FAST)
def rational_tanh(x):
    x = x if x < f32(4.97) else f32(4.97)
    x = x if x > f32(-4.97) else f32(-4.97)
    s = x * x
    return (
        x
        * (f32(135135) + s * (f32(17325) + s * (f32(378) + s)))
        / (f32(135135) + s * (f32(62370) + s * (f32(3150) + s * f32(28))))
    )


@njit(**FAST)
def play_and_learn(mlp, w1, b1, v, bias, baseline, starts, seeds, g, obs, hidden, score):
    """Adds to g[0:4] = W1, g[4] = b1, g[5] = W2[:, 1] and g[6, 0] = b2[1]."""
    d, ret, length = np.empty(LANES, f32), np.zeros(LANES, f32), np.zeros(LANES, f32)
    for k in range(4):
        for e in range(LANES):
            obs[0, k, e] = starts[k, e]
    n = 0
    while n < HORIZON:
        xs, speeds, angles, spins = obs[n, 0], obs[n, 1], obs[n, 2], obs[n, 3]
        for e in range(LANES):
            d[e] = bias
        if mlp:
            for j in range(HIDDEN):
                out, wa, wb, wc, wd, b, vj = hidden[n, j], w1[0, j], w1[1, j], w1[2, j], w1[3, j], b1[j], v[j]
                for e in range(LANES):
                    h = rational_tanh(b + wa * xs[e] + wb * speeds[e] + wc * angles[e] + wd * spins[e])
                    out[e] = h
                    d[e] += vj * h
        else:
            wa, wb, wc, wd = v[0], v[1], v[2], v[3]
            for e in range(LANES):
                d[e] += wa * xs[e] + wb * speeds[e] + wc * angles[e] + wd * spins[e]
        row = score[n]
        for e in range(LANES):
            p, r = f32(0.5) + f32(0.5) * rational_tanh(f32(0.5) * d[e]), xorshift(seeds[e])
            action = f32(1) if unit(r) < p else f32(0)
            seeds[e], row[e], d[e] = r, action - p, f32(20) * action - f32(10)
        now, new, live_count = obs[n].reshape(-1), obs[n + 1].reshape(-1), f32(0)
        for e in range(LANES):
            x, speed, angle, spin = now[e], now[e + LANES], now[e + 2 * LANES], now[e + 3 * LANES]
            live = f32(1) if (abs(x) <= f32(2.4)) & (abs(angle) <= f32(0.20944)) else f32(0)
            s, dt = angle * angle, f32(0.02) * live
            linear, angular = accelerations(
                d[e],
                angle * (f32(1) + s * (f32(-1 / 6) + s * f32(1 / 120))),
                f32(1) + s * (f32(-0.5) + s * (f32(1 / 24) - s * f32(1 / 720))),
                spin,
            )
            new[e], new[e + LANES] = x + dt * speed, speed + dt * linear
            new[e + 2 * LANES], new[e + 3 * LANES] = angle + dt * spin, spin + dt * angular
            length[e] += live
            live_count += live
        if live_count == 0:
            break
        n += 1
    return_sum = 0.0
    for t in range(n - 1, -1, -1):
        xs, speeds, angles, spins, row = obs[t, 0], obs[t, 1], obs[t, 2], obs[t, 3], score[t]
        c_sum = ret_sum = f32(0)
        for e in range(LANES):
            live = f32(1) if f32(t) < length[e] else f32(0)
            ret[e] = live + f32(GAMMA) * ret[e]
            d[e] = live * row[e] * (ret[e] - baseline)
            c_sum += d[e]
            ret_sum += ret[e]
        g[6, 0] += c_sum
        return_sum += ret_sum
        if mlp:
            for j in range(HIDDEN):
                out = hidden[t, j]
                ga = gb = gc = gd = g_bias = g_out = f32(0)
                for e in range(LANES):
                    ch = d[e] * out[e]
                    z = d[e] - ch * out[e]
                    ga, gb, gc, gd = ga + z * xs[e], gb + z * speeds[e], gc + z * angles[e], gd + z * spins[e]
                    g_bias, g_out = g_bias + z, g_out + ch
                for k, total in enumerate((ga, gb, gc, gd, g_bias)):
                    g[k, j] += v[j] * total
                g[5, j] += g_out
        else:
            for k in range(4):
                out, total = obs[t, k], f32(0)
                for e in range(LANES):
                    total += d[e] * out[e]
                g[5, k] += total
    return int(length.sum()), return_sum


def train(model):
    params, rng, signs = balancing_layers(model), np.random.default_rng(0), np.array([-1, 1], f32)
    means, squares = ([np.zeros_like(p) for p in params] for _ in range(2))
    tape = [np.zeros((HORIZON + 1, *shape, LANES), f32) for shape in ((4,), (HIDDEN,), ())]
    updates, baseline = 0, f32(0)

    def work():
        nonlocal updates, baseline
        (w, b), g, totals = params[-2:], np.zeros((8, HIDDEN), f32), np.zeros(2)
        for _ in range(PARTS):
            starts, seeds = rng.uniform(-0.05, 0.05, (4, LANES)).astype(f32), rng.integers(1, 2**32, LANES, u32)
            gap = w[:, 1] - w[:, 0], b[1] - b[0]
            totals += play_and_learn(model == "mlp", *params[:2], *gap, baseline, starts, seeds, g, *tape)
        steps, return_sum = totals
        updates, baseline, g = updates + 1, f32(return_sum / steps), g / steps
        gradients = [g[:4], g[4], np.outer(g[5, : len(w)], signs), g[6, 0] * signs][-len(params) :]
        for p, m, v, gradient in zip(params, means, squares, gradients, strict=True):
            m += 0.1 * (gradient - m)
            v += 0.001 * (gradient * gradient - v)
            p += RATE / (1 - 0.9**updates) * m / (np.sqrt(v / (1 - 0.999**updates)) + 1e-8)
        return steps

    return work

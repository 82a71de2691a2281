"""REINFORCE on gymnax's CartPole, wholly jitted.

It steps without autoreset, draws its noise beforehand, and adds up the gradient a few time steps at a time, so that the
activations stay in cache. The baseline is the last batch's mean return.
"""

import gymnax
import jax
import jax.numpy as jnp
import optax

from benchmarks.workloads import EPISODES, GAMMA, HORIZON, RATE, balancing_layers


def gap(params, obs):
    """logit(1) - logit(0) of the two-way softmax."""
    if len(params) == 4:
        obs = jnp.tanh(obs @ params[0] + params[1])
    w, b = params[-2:]
    return obs @ (w[:, 1] - w[:, 0]) + b[1] - b[0]


def train(model, chunk=10):
    env, env_params = gymnax.make("CartPole-v1")
    params = balancing_layers(model)
    optimiser, n = optax.adam(RATE), EPISODES

    @jax.jit
    def update(carry):
        params, opt_state, baseline, key = carry
        key, k_reset, k_noise = jax.random.split(key, 3)
        obs, state = jax.vmap(lambda k: env.reset(k, env_params))(jax.random.split(k_reset, n))

        def step(carry, u):
            obs, state, alive = carry
            p = jax.nn.sigmoid(gap(params, obs))
            action = (u < p).astype(jnp.int32)
            new, state, reward, done = jax.vmap(lambda s, a: env.step_env(key, s, a, env_params)[:4])(state, action)
            new = jnp.where(alive[:, None], new, 0)
            return (new, state, alive & ~done), (obs, (action - p) * alive, reward * alive)

        _, (obs, score, reward) = jax.lax.scan(
            step, (obs, state, jnp.ones(n, bool)), jax.random.uniform(k_noise, (HORIZON, n))
        )
        returns = jax.lax.scan(lambda g, r: (r + GAMMA * g,) * 2, jnp.zeros(n), reward, reverse=True)[1]

        def accumulate(total, x):
            grads = jax.grad(lambda q: -gap(q, x[0]) @ x[1])(params)
            return jax.tree.map(jnp.add, total, grads), None

        grads = jax.lax.scan(
            accumulate,
            jax.tree.map(jnp.zeros_like, params),
            (obs.reshape(-1, chunk * n, 4), (score * (returns - baseline)).reshape(-1, chunk * n)),
        )[0]
        steps, return_sum = reward.sum(), returns.sum()
        change, opt_state = optimiser.update(jax.tree.map(lambda g: g / steps, grads), opt_state)
        return (optax.apply_updates(params, change), opt_state, return_sum / steps, key), steps

    carry = params, optimiser.init(params), jnp.zeros(()), jax.random.key(0)

    def work():
        nonlocal carry
        carry, steps = jax.block_until_ready(update(carry))
        return int(steps)

    return work

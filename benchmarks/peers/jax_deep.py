"""DQN and PPO on gymnax's CartPole, wholly jitted. Random numbers are drawn in blocks, outside the step loop."""

import itertools

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import optax

env, env_params = gymnax.make("CartPole-v1")
rng = np.random.default_rng(0)


def network(*sizes, last=1.0):
    layers = [(rng.normal(0, a**-0.5, (a, b)), np.zeros(b)) for a, b in itertools.pairwise(sizes)]
    layers[-1] = (layers[-1][0] * last, layers[-1][1])
    return jax.tree.map(lambda x: x.astype(np.float32), layers)


def apply(layers, x, activation):
    for w, b in layers[:-1]:
        x = activation(x @ w + b)
    return x @ layers[-1][0] + layers[-1][1]


def resets(key, *shape):
    reset = lambda k: env.reset(k, env_params)
    for _ in shape:
        reset = jax.vmap(reset)
    return jax.tree.map(lambda x: x.astype(x.dtype), reset(jax.random.split(key, shape or 1).reshape(shape)))


def env_step(state, action, fresh):
    """CartPole's dynamics ignore the key; `fresh` is a pre-drawn (obs, state) to restart from."""
    obs, state, reward, done = env.step_env(jax.random.key(0), state, action, env_params)[:4]
    done |= env.is_truncated(state, env_params)
    return jax.tree.map(lambda a, b: jnp.where(done, a, b), fresh, (obs, state)), obs, reward, done.astype(float)


def run(begin, advance, steps):
    carry, advance = jax.jit(begin)(), jax.jit(advance, donate_argnums=0)

    def work():
        nonlocal carry
        carry, _ = jax.block_until_ready(advance(carry))
        return steps

    return work


def dqn(width):
    period, capacity, batch = 500, 50_000, 64
    optimiser = optax.chain(optax.clip_by_global_norm(10), optax.adam(5e-4))
    q_values = lambda params, obs: apply(params, obs, jax.nn.relu)

    def begin():
        params, key = network(4, width, width, 2), jax.random.key(0)
        return key, (params, optimiser.init(params), resets(key), jnp.zeros((capacity, 11)), jnp.int32(0))

    def advance(carry):
        key, inner = carry
        key, k_noise, k_reset = jax.random.split(key, 3)
        target = inner[0]

        def step(inner, x):
            (params, opt_state, (obs, state), buffer, t), (u, fresh) = inner, x
            action = jnp.where(u[0] < 0.1, u[0] < 0.05, q_values(params, obs).argmax())
            current, new, reward, done = env_step(state, action, fresh)
            buffer = buffer.at[t % capacity].set(jnp.concatenate([obs, new, jnp.array([action, reward, done])]))
            rows = buffer.at[(u[1:] * jnp.minimum(t + 1, capacity)).astype(int)].get(mode="clip")
            y = rows[:, 9] + 0.99 * (1 - rows[:, 10]) * q_values(target, rows[:, 4:8]).max(1)

            def loss(params):
                q = q_values(params, rows[:, :4])
                return optax.huber_loss(jnp.where(rows[:, 8] > 0, q[:, 1], q[:, 0]), y).mean()

            change, opt_state = optimiser.update(jax.grad(loss)(params), opt_state)
            return (optax.apply_updates(params, change), opt_state, current, buffer, t + 1), done

        inner, done = jax.lax.scan(
            step, inner, (jax.random.uniform(k_noise, (period, batch + 1)), resets(k_reset, period))
        )
        return (key, inner), done.sum()

    return run(begin, advance, period)


def ppo():
    n, horizon, epochs, minibatch = 16, 128, 4, 256
    optimiser = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(3e-4, eps=1e-5))
    log_probs = lambda params, obs: jax.nn.log_softmax(apply(params[0], obs, jnp.tanh))
    value = lambda params, obs: apply(params[1], obs, jnp.tanh)[..., 0]
    pick = lambda logp, action: jnp.where(action, logp[..., 1], logp[..., 0])

    def begin():
        params, key = (network(4, 64, 64, 2, last=0.01), network(4, 64, 64, 1)), jax.random.key(0)
        return key, params, optimiser.init(params), resets(key, n)

    def loss(params, obs, action, old, advantage, target):
        ratio = jnp.exp(pick(log_probs(params, obs), action) - old)
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        surrogate = jnp.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage)
        return 0.5 * ((value(params, obs) - target) ** 2).mean() - surrogate.mean()

    def iteration(carry):
        key, params, opt_state, current = carry
        key, k_noise, k_reset, k_order = jax.random.split(key, 4)

        def act(current, x):
            (obs, state), (u, fresh) = current, x
            logp = log_probs(params, obs)
            action = (u < jnp.exp(logp[:, 1])).astype(int)
            current, _, reward, done = jax.vmap(env_step)(state, action, fresh)
            return current, (obs, action, pick(logp, action), reward, done)

        current, (obs, action, old, reward, done) = jax.lax.scan(
            act, current, (jax.random.uniform(k_noise, (horizon, n)), resets(k_reset, horizon, n))
        )
        values = value(params, jnp.concatenate([obs, current[0][None]]))
        errors = reward + 0.99 * (1 - done) * values[1:] - values[:-1]
        advantage = jax.lax.scan(
            lambda a, x: (x[0] + 0.99 * 0.95 * (1 - x[1]) * a,) * 2, jnp.zeros(n), (errors, done), reverse=True
        )[1]
        order = jax.vmap(lambda k: jax.random.permutation(k, n * horizon))(jax.random.split(k_order, epochs))
        batches = [
            x.reshape(n * horizon, *x.shape[2:])[order.reshape(-1, minibatch)]
            for x in (obs, action, old, advantage, advantage + values[:-1])
        ]

        def learn(state, batch):
            change, opt_state = optimiser.update(jax.grad(loss)(state[0], *batch), state[1])
            return (optax.apply_updates(state[0], change), opt_state), None

        params, opt_state = jax.lax.scan(learn, (params, opt_state), batches)[0]
        return (key, params, opt_state, current), done.sum()

    return run(begin, iteration, n * horizon)

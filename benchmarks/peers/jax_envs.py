"""Random rollouts of gymnax's stock step under scan and vmap, with the trajectory kept."""

import gymnax
import jax


def rollout(env_id, count, steps):
    env, params = gymnax.make(env_id)

    @jax.jit
    def start(key):
        state = jax.vmap(lambda k: env.reset(k, params))(jax.random.split(key, count))[1]
        return key, jax.tree.map(lambda x: x.astype(x.dtype), state)  # without weak types, it compiles once

    def step(state, inputs):
        key, actions = inputs
        obs, state, *outcome = jax.vmap(lambda k, s, a: env.step(k, s, a, params)[:5])(
            jax.random.split(key, count), state, actions
        )
        return state, (obs, *outcome)

    @jax.jit
    def run(carry):
        key, state = carry
        key, action_key, step_key = jax.random.split(key, 3)
        actions = jax.random.randint(action_key, (steps, count), 0, env.num_actions)
        state, trajectory = jax.lax.scan(step, state, (jax.random.split(step_key, steps), actions))
        return (key, state), (actions, trajectory)

    carry = start(jax.random.key(0))

    def work():
        nonlocal carry
        carry, _ = jax.block_until_ready(run(carry))
        return steps * count

    return work

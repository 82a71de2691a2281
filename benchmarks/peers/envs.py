"""`env.step`, called from Python."""

import gymnasium

from benchmarks.workloads import stepping


def gymnasium_single(env_id, count):
    env = gymnasium.make(env_id, disable_env_checker=True)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(1024)]
    actions = actions if env.action_space.shape else [int(action) for action in actions]

    def work():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    return work


def gymnasium_numpy(env_id, count):
    env = gymnasium.make_vec(env_id, count, vectorization_mode="vector_entry_point")
    env.reset(seed=0)
    return stepping(env.step, env.single_action_space, count)


def envpool(env_id, count):
    import envpool

    env_id = env_id if env_id in envpool.list_all_envs() else env_id.replace("Taxi-v4", "Taxi-v3")
    env = envpool.make(env_id, env_type="gymnasium", num_envs=count, num_threads=1, seed=0)
    env.reset()
    return stepping(env.step, env.action_space, count)

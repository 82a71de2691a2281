"""The work that is timed, done by rlfast and by the baselines."""

"""Summaries over seeds, which are along the last axis."""

import numpy as np

from rlfast._checks import Array

_RESAMPLES = 4000


def mean_of_known(values: Array) -> Array:
    """The mean of what is not NaN, or NaN."""
    counts = np.count_nonzero(~np.isnan(values), axis=-1)
    return np.asarray(np.nansum(values, axis=-1) / np.where(counts, counts, np.nan))


def interquartile_mean(values: Array) -> Array:
    """The mean without the lowest and the highest quarter."""
    cut = values.shape[-1] // 4
    middle = np.sort(values)[..., cut : values.shape[-1] - cut]
    return np.where(np.isnan(values).any(-1), np.nan, middle.mean(-1))


def interval(values: Array, confidence: float) -> tuple[Array, Array]:
    """A bootstrap interval for the mean.

    Plain percentiles are too narrow for few seeds, so they are expanded to the width of Student's interval.
    """
    from scipy import special

    count, rows = values.shape[-1], values.reshape(-1, values.shape[-1])
    bounds = np.full((2, len(rows)), np.nan)
    if count > 1:
        weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES).T / count
        reach = special.stdtrit(count - 1, (1 + confidence) / 2) / np.sqrt(count)
        for first in range(0, len(rows), 256):
            part = rows[first : first + 256]
            shifts = np.quantile(
                (part - part.mean(1, keepdims=True)) @ weights, [(1 - confidence) / 2, (1 + confidence) / 2], axis=1
            )
            width = shifts[1] - shifts[0]
            shares = np.where(width > 0, shifts / np.where(width > 0, width, 1), [[-0.5], [0.5]])
            bounds[:, first : first + 256] = part.mean(1) + shares * 2 * reach * part.std(1, ddof=1)
    return bounds[0].reshape(values.shape[:-1]), bounds[1].reshape(values.shape[:-1])

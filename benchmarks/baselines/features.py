"""Feature maps, as functions from one observation to a dense vector."""

import itertools

import numpy as np


def one_hot(size):
    return np.eye(size).__getitem__


def _unit(x, low, high):
    return (np.asarray(x, float) - low) / (np.asarray(high, float) - low)


def _grid(points, dimensions):
    return np.array(list(itertools.product(points, repeat=dimensions)))


def polynomial(degree, low, high):
    inputs = range(len(low))
    terms = [term for n in range(degree + 1) for term in itertools.combinations_with_replacement(inputs, n)]
    powers = np.array([[term.count(k) for k in inputs] for term in terms])
    return lambda x: ((2 * _unit(x, low, high) - 1) ** powers).prod(1)


def fourier(order, low, high):
    frequencies = np.pi * _grid(range(order + 1), len(low))
    return lambda x: np.cos(frequencies @ _unit(x, low, high))


def rbf(centers, width, low, high):
    points = _grid(np.linspace(0, 1, centers), len(low))
    return lambda x: np.exp(-((_unit(x, low, high) - points) ** 2).sum(1) / (2 * width**2))


def tiles(tilings, per_side, low, high):
    shape = tilings, *[per_side + (tilings > 1)] * len(low)
    offsets = np.outer(2 * np.arange(len(low)) + 1, np.arange(tilings)) % tilings / tilings

    def features(x):
        place = np.clip(_unit(x, low, high) * per_side, 0, per_side - 1e-9)
        active = np.zeros(shape)
        active[(np.arange(tilings), *(place[:, None] + offsets).astype(int))] = 1
        return active.ravel()

    return features

"""Where linear prediction ends up, and how far that is from the truth."""

from dataclasses import dataclass

import numpy as np

from rlfast import _checks as check
from rlfast._checks import Array
from rlfast.algorithms.online import require_coverage
from rlfast.exact.markov import Chain, Vector
from rlfast.models.features import Features, FeatureTable


@dataclass(frozen=True, eq=False)
class Fit:
    """`weights` `[d]` and their `values` `[S]`. Each error is the root of a mean square, weighted by the visits."""

    weights: Vector
    values: Vector
    value_error: float
    bellman_error: float
    projected_bellman_error: float


class _Projection:
    """Works in a basis of the features that is orthonormal under the visits d, so that their rank does not matter."""

    def __init__(self, markov: Chain, visits: Vector, features: object, gamma: float) -> None:
        if not isinstance(features, Features):
            if not isinstance(features, np.ndarray | list):
                raise TypeError(f"features must be a linear model, such as rlfast.Fourier(2), not {features!r}")
            features = FeatureTable(features)
        if features._of_pairs:
            raise ValueError("state values need features of the state, [S, d]")
        self.markov, self.visits, self.gamma = markov, visits, check.fraction("gamma", gamma)
        self.truth = markov.values(self.gamma)
        self.features = features._matrix(markov.table.spaces, markov.table.spaces.states())
        _, sizes, directions = np.linalg.svd(np.sqrt(visits)[:, None] * self.features, full_matrices=False)
        kept = sizes > sizes[0] * max(self.features.shape) * np.finfo(float).eps
        self.to_weights = directions[kept].T / sizes[kept]
        self.basis = self.features @ self.to_weights

    def project(self, values: Vector) -> Vector:
        """The coefficients of the closest function."""
        return np.asarray((self.basis.T * self.visits) @ values)

    def fit(self, coefficients: Array) -> Fit:
        weights = self.to_weights @ coefficients
        values = self.features @ weights
        residual = self.markov.r + self.gamma * (self.markov.P @ values) - values
        errors = values - self.truth, residual, self.basis @ self.project(residual)
        return Fit(weights, values, *(float(np.sqrt(self.visits @ error**2)) for error in errors))


def best_fit(mdp: object, policy: object, features: object, *, gamma: float) -> Fit:
    """Return the weights with the least value error, which Monte Carlo converges to; of several, the smallest."""
    markov = Chain.of(mdp, policy)
    projection = _Projection(markov, markov.stationary, features, gamma)
    return projection.fit(projection.project(projection.truth))


def td_fixed_point(
    mdp: object, policy: object, features: object, *, gamma: float, lam: float = 0, behavior: object = None
) -> Fit:
    """Return the weights at which TD(λ)'s mean update is zero. Off-policy TD need not converge to them.

    They solve ΦᵀDK(I − γP)Φ w = ΦᵀDK r, with K = (I − γλP)⁻¹ and D the visits of `behavior`, or else of `policy`.
    """
    markov = Chain.of(mdp, policy)
    acting = markov if behavior is None else Chain.of(mdp, behavior, "behavior")
    require_coverage(markov.policy, acting.policy)
    projection = _Projection(markov, acting.stationary, features, gamma)
    terms = np.c_[projection.basis - gamma * (markov.P @ projection.basis), markov.r]
    if fading := gamma * check.fraction("lam", lam):
        terms = markov.discounted_sum(fading, terms)
    system = projection.project(terms)
    if np.linalg.matrix_rank(system[:, :-1], tol=1e-13) < len(system):
        raise ValueError("TD has no single fixed point here, since its matrix A is singular: try a lower gamma")
    return projection.fit(np.linalg.solve(system[:, :-1], system[:, -1]))

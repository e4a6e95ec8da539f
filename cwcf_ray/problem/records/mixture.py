"""A mixture of factor analysers, fitted by EM to rows with gaps (Ghahramani and Hinton, 1996).

scikit-learn's mixtures take no gaps. Left out of the likelihood, gaps bias nothing as long as
orders followed from recorded values.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.cluster import KMeans

from cwcf_ray.core.arrays import Bools, Floats, Ints

_FACTORS = 10
_ROWS_FOR_A_COMPONENT, _MOST_COMPONENTS = 150, 8
# Of EM: for all the rows, for a class, and for its components.
_ITERATIONS = 30, 10, 20
# Priors, in rows' worth. Loadings stay as they began: near 0 at first, and later the whole's.
_FIRST_LOADING_PRIOR, _LOADING_PRIOR = 0.5, 10.0
# A mean stays too, and a component's noise is the others'.
_MEAN_PRIOR, _NOISE_PRIOR = 0.01, 10.0
_LEAST_NOISE = 1e-3


class _Posterior(NamedTuple):
    """Components x rows: the chance of each, and then the factors' means and covariances."""

    chances: Floats
    means: Floats
    covariances: Floats


@dataclass(frozen=True)
class Mixture:
    """In a component, the columns are its means, plus loadings times factors, plus noise."""

    shares: Floats
    # Components x columns, and for the loadings x factors.
    means: Floats
    loadings: Floats
    noise: Floats

    @classmethod
    def fit(cls, values: Floats, seen: Bools, random: np.random.Generator) -> "Mixture":
        """One component. `values` are standard scores, of which only those `seen` count."""
        columns = values.shape[1]
        loadings = random.normal(0, 0.1, (1, columns, min(_FACTORS, columns)))
        start = cls(np.ones(1), np.zeros((1, columns)), loadings, np.ones((1, columns)))
        return start._improved(values, seen, _ITERATIONS[0], _FIRST_LOADING_PRIOR)

    def for_class(self, values: Floats, seen: Bools, random: np.random.Generator) -> "Mixture":
        """From the one component of all the rows, as many as a class's own rows can fill.

        Classes that were fitted apart would differ by chance, and a policy would learn that.
        """
        one = self._improved(values, seen, _ITERATIONS[1], _LOADING_PRIOR)
        filled = np.where(seen, values, one._expected(one._posterior(values, seen)))
        count = min(len(np.unique(filled, axis=0)) // _ROWS_FOR_A_COMPONENT, _MOST_COMPONENTS)
        if count < 2:
            return one
        clusters = KMeans(count, n_init=1, random_state=random.integers(2**31)).fit(filled)
        spreads = one.loadings.repeat(count, 0), one.noise.repeat(count, 0)
        several = Mixture(np.full(count, 1 / count), clusters.cluster_centers_, *spreads)
        return several._improved(values, seen, _ITERATIONS[2], _LOADING_PRIOR)

    def expected(self, wanted: Ints, given: Ints, values: Floats) -> Floats:
        """The means of the `wanted` columns, from the values of the `given` ones."""
        posterior = self._of(given)._posterior(values, np.ones((1, len(given)), bool))
        return self._of(wanted)._expected(posterior)

    def draw(self, values: Floats, seen: Bools, random: np.random.Generator) -> Floats:
        """The values, with a draw in each gap."""
        chances, means, covariances = self._posterior(values, seen)
        component = (chances.cumsum(axis=0)[:-1] < random.random(len(values))).sum(axis=0)
        own = component, np.arange(len(values))
        spread = np.linalg.cholesky(covariances[own])
        factors = means[own][..., None] + spread @ random.normal(size=(*spread.shape[:2], 1))
        drawn = self.means[component] + (self.loadings[component] @ factors)[..., 0]
        drawn += np.sqrt(self.noise[component]) * random.normal(size=values.shape)
        return np.where(seen, values, drawn)

    def _of(self, columns: Ints) -> "Mixture":
        parts = self.means, self.loadings, self.noise
        return Mixture(self.shares, *(part[:, columns] for part in parts))

    def _expected(self, posterior: _Posterior) -> Floats:
        each = self.means[:, None] + posterior.means @ self.loadings.mT
        means: Floats = (posterior.chances[..., None] * each).sum(axis=0)
        return means

    def _posterior(self, values: Floats, seen: Bools) -> _Posterior:
        """One row of `seen` can stand for all."""
        (count, columns, factors), mask = self.loadings.shape, seen * 1.0
        weighted = self.loadings / self.noise[..., None]
        products = weighted[..., None] * self.loadings[:, :, None]
        precisions = mask @ products.reshape(count, columns, factors**2)
        precisions = precisions.reshape(count, len(mask), factors, factors) + np.eye(factors)
        covariances = np.linalg.inv(precisions)
        residuals = (values - self.means[:, None]) * mask
        pull = residuals @ weighted
        means = (
            (covariances @ pull[..., None])[..., 0] if len(mask) > 1 else pull @ covariances[:, 0]
        )
        distances = (residuals**2 @ (1 / self.noise[..., None]))[..., 0] - (pull * means).sum(2)
        roots = np.linalg.cholesky(precisions).diagonal(axis1=2, axis2=3)
        volumes = np.log(self.noise) @ mask.T + 2 * np.log(roots).sum(axis=2)
        chances = softmax(np.log(self.shares)[:, None] - (distances + volumes) / 2, axis=0)
        return _Posterior(chances, means, covariances)

    def _improved(self, values: Floats, seen: Bools, iterations: int, pull: float) -> "Mixture":
        """The loadings are drawn toward their present ones, as by `pull` rows."""
        mixture = self
        for _ in range(iterations):
            mixture = mixture._refitted(values, seen, self.loadings, pull)
        return mixture

    def _refitted(self, values: Floats, seen: Bools, loadings: Floats, pull: float) -> "Mixture":
        """Each column of each component is a weighted regression on the factors and a constant."""
        chances, means, covariances = self._posterior(values, seen)
        prior = np.diag([pull] * means.shape[2] + [_MEAN_PRIOR])
        inputs = np.concatenate([means, np.ones_like(means[..., :1])], axis=2)
        squares = inputs[..., None] * inputs[:, :, None]
        squares[..., :-1, :-1] += covariances
        weights = chances[:, None] * seen.T
        gram = weights @ squares.reshape(*chances.shape, -1)
        gram = gram.reshape(*weights.shape[:2], *prior.shape)
        moments = (weights * values.T) @ inputs
        pulled = moments + np.concatenate([loadings, self.means[..., None]], axis=2) @ prior
        slopes = np.linalg.solve(gram + prior, pulled[..., None])[..., 0]
        explained = ((2 * moments - (gram @ slopes[..., None])[..., 0]) * slopes).sum(axis=2)
        left, rows = (weights * values.T**2).sum(axis=2) - explained, weights.sum(axis=2)
        pooled = (left.sum(axis=0) + 1) / (rows.sum(axis=0) + 1) + _LEAST_NOISE
        return Mixture(
            shares=(chances.sum(axis=1) + 1) / (len(values) + len(chances)),
            means=slopes[..., -1],
            loadings=slopes[..., :-1],
            noise=(left + _NOISE_PRIOR * pooled) / (rows + _NOISE_PRIOR),
        )

"""The dimension and coordinates of an ensemble, from its overlaps alone."""

import dataclasses

import numpy as np
import scipy.linalg
from jaxtyping import Float
from numpy.polynomial import legendre
from scipy.sparse import csgraph, sparray

from ..circuits.noise_encoding import count_terms

type Distances = Float[np.ndarray, "state state"]

_MAX_DIMS = 8
_NEIGHBOR_COUNT = 12
_DUPLICATE_DISTANCE = 1e-4
_MIN_LOCAL_VARIANCE = 0.04
"""A neighbourhood extends along axes with this fraction of its largest variance."""
_MIN_GLOBAL_VARIANCE = 2e-3
_MAX_TERM_COUNT = 40
_STATES_PER_TERM = 5
_DEGREES = (4, 6, 8, 12, 16, 24, 32)


@dataclasses.dataclass(frozen=True)
class Manifold:
    """States as points in a few dimensions.

    Attributes:
        coordinates: In radians of Fubini-Study distance, with the widest axis first.
        dims: The number of dimensions that the states fill.
        max_gap: The longest edge of their minimum spanning tree.
    """

    coordinates: Float[np.ndarray, "state dim"]
    dims: int
    max_gap: float

    @classmethod
    def from_costs(cls, costs: Distances) -> Manifold:
        """Embed the states: along a short path in one dimension, and by Isomap in several."""
        distances = np.sqrt(-2 * np.log1p(-np.minimum(costs, 1 - 1e-9)))
        distances = np.maximum((distances + distances.T) / 2, 1e-12)
        np.fill_diagonal(distances, 0)
        # Duplicates of a state would take the place of its nearest neighbours.
        first_copies = (distances < _DUPLICATE_DISTANCE).argmax(1)
        distinct, inverse = np.unique(first_copies, return_inverse=True)
        if len(distinct) == 1:
            return cls(np.zeros((len(costs), 1)), 1, 0.0)
        distances = distances[np.ix_(distinct, distinct)]
        tree = csgraph.minimum_spanning_tree(distances)
        dims = _estimate_local_dimension(distances)
        if dims == 1:
            coordinates = _compute_arc_lengths(distances, tree)[:, None]
        else:
            radii = np.sort(distances)[:, [min(_NEIGHBOR_COUNT + dims, len(distances) - 1)]]
            graph = distances * ((distances <= radii) | (tree.toarray() > 0))
            coordinates = _embed_distances(csgraph.shortest_path(graph, directed=False))
            variances = coordinates.var(0)
            dims = min(dims, int((variances > _MIN_GLOBAL_VARIANCE * variances[0]).sum()))
        coordinates = coordinates[inverse] - coordinates[inverse].mean(0)
        coordinates *= np.where((coordinates**3).sum(0) < 0, -1, 1)
        return cls(coordinates, dims, float(tree.max()))

    @property
    def radius(self) -> float:
        return float(np.linalg.norm(self.coordinates[:, : self.dims], axis=1).max())

    def select_degree(self, noise_dims: int) -> tuple[int, bool]:
        """Return a degree for the gates' series, and whether the data is smooth enough for more.

        In one dimension the series must follow the arc length as a function of the quantile.
        Random draws make that function rough, and a high degree would fit their sampling noise.
        """
        state_count = len(self.coordinates)
        if noise_dims > 1:
            limit = min(max(state_count, 100) / _STATES_PER_TERM, _MAX_TERM_COUNT)
            degrees = [d for d in (2, 3, 4) if count_terms(d, noise_dims) <= limit]
            return max(degrees, default=1), False
        arc = np.repeat(np.sort(self.coordinates[:, 0]), -(-100 // state_count))
        if not arc.any():
            return 0, False
        quantiles = (np.arange(len(arc)) + 0.5) / len(arc) * 2 - 1
        basis = np.linalg.qr(legendre.legvander(quantiles, min(2 * _DEGREES[-1], len(arc) - 1)))[0]
        residuals = 1 - np.cumsum((arc @ basis) ** 2) / (arc @ arc)
        for degree in _DEGREES:
            if residuals[degree] <= 1e-6:
                return degree, True
            if residuals[degree] <= min(1 / len(arc), 5 * residuals[2 * degree]):
                return degree, False
        return _DEGREES[-1], False


def _embed_distances(distances: Distances) -> Float[np.ndarray, "state dim"]:
    """Return coordinates by classical multidimensional scaling."""
    gram = -(distances**2) / 2
    gram = gram - gram.mean(0) - gram.mean(1, keepdims=True) + gram.mean()
    largest = max(len(gram) - _MAX_DIMS, 0), len(gram) - 1
    values, vectors = scipy.linalg.eigh(gram, subset_by_index=largest)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1]


def _estimate_local_dimension(distances: Distances) -> int:
    """Count the axes of the median neighbourhood, with six neighbours for each axis."""
    if len(distances) <= _NEIGHBOR_COUNT:
        return 1
    neighbors = np.argsort(distances[:: max(1, len(distances) // 100)], kind="stable")
    size, dims = min(_NEIGHBOR_COUNT, len(distances) // 3), 1
    while True:
        blocks = (distances[np.ix_(indices, indices)] for indices in neighbors[:, :size])
        variances = np.array([_embed_distances(block).var(0) for block in blocks])
        axis_count = int(np.median((variances > _MIN_LOCAL_VARIANCE * variances[:, :1]).sum(1)))
        if axis_count <= dims:
            return dims
        size, dims = min(max(size, 6 * axis_count), len(distances)), axis_count


def _compute_arc_lengths(distances: Distances, tree: sparray) -> Float[np.ndarray, " state"]:
    """Return each state's position on a short path through all of them, found by 2-opt.

    A path follows an open curve, cuts a closed one, and joins clusters at their nearest ends.
    """
    end = int(csgraph.dijkstra(tree, directed=False, indices=0).argmax())
    path = csgraph.depth_first_order(tree, end, directed=False, return_predecessors=False)
    padded = np.pad(distances, (0, 1))  # a vertex at distance 0 from all others frees both ends
    tour = np.concatenate([[len(distances)], path, [len(distances)]])
    for _ in range(len(distances)):
        tails, heads = tour[:-1], tour[1:]
        lengths = padded[tails, heads]
        swapped_lengths = padded[np.ix_(tails, tails)] + padded[np.ix_(heads, heads)]
        savings = np.triu(lengths[:, None] + lengths - swapped_lengths, 1)
        i, j = np.unravel_index(savings.argmax(), savings.shape)
        if savings[i, j] <= 1e-2 * lengths.mean():
            break
        tour[i + 1 : j + 1] = tour[j:i:-1]
    path = tour[1:-1]
    return np.cumsum([0, *distances[path[:-1], path[1:]]])[np.argsort(path)]

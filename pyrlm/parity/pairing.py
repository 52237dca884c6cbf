"""Pair R's calls with Python's fits by their content, in time linear in their number."""

import bisect
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pyrlm.parity.case import Case, get_column_names, get_design_matrix
from pyrlm.parity.python_fits import PythonFit, normalize_options

# A feature that more fits share proposes only this many of them, at the same relative position.
_MAX_CANDIDATES = 8
_SAMPLED_VALUE_COUNT = 16


def quantize(values: Any) -> Any:
    """Round each column to six digits of its largest value, so that roundoff keeps it equal."""
    sizes = np.abs(values).max(axis=0, initial=np.finfo(float).tiny, where=np.isfinite(values))
    # The offset keeps short binary fractions away from the rounding boundaries.
    return np.floor(values / sizes * 2**20 + 0.318309886), np.log2(sizes).astype(np.float32)


def _hash_values(values: Any) -> int:
    return hash(tuple(part.tobytes() for part in quantize(values)))


class _Call:
    """The content of a case or of a fit. Each key is computed only if a pass needs it."""

    def __init__(self, call: Case | PythonFit) -> None:
        self.call, self.y = call, call.y
        if isinstance(call, Case):
            self.x, self.names = get_design_matrix(call), get_column_names(call)
            options = normalize_options(call.function, call.options)
        else:
            self.x, self.names, options = call.x, call.names, call.options
        self.weights = np.ones(len(call.y)) if call.weights is None else call.weights
        arrays = self.x, self.y, self.weights
        is_valid = len({len(array) for array in arrays}) == 1
        self.data = call.function, _hash_values(np.column_stack(arrays) if is_valid else self.y)
        self.options = frozenset(map(_freeze_option, options.items()))

    def compute_stream_key(self) -> Hashable:
        """Return the next random number before the call, if it may have drawn any."""
        call = self.call
        if isinstance(call, Case):
            return None if call.seed is None else call.rng().runif(1)[0]
        is_random = call.function != "rlm" or call.options.keys() & {"method", "init"}
        return call.make_rng().runif(1)[0] if is_random else None

    def compute_result_key(self) -> Hashable:
        call, fields = self.call, ("coefficients", "conv")
        if isinstance(call, Case):
            values = [call.result.get(field, ()) for field in fields]
        else:
            values = [getattr(call.fit, field, ()) for field in fields]
        return tuple(_hash_values(np.asarray(value)) for value in values)

    @cached_property
    def data_features(self) -> set[Hashable]:
        """Hashes of which some survive a change of units, of row order, or of the set of rows."""
        features: set[Hashable] = set()
        for role, values in (("y", self.y), *(("x", column) for column in self.x.T)):
            if len(distinct := np.unique(values)) > 1:
                features.add((role, "values", _hash_values(values)))
                features.add((role, "set", _hash_values(distinct)))
                features.add((role, "order", hash(np.argsort(values, kind="stable").tobytes())))
        # The smallest hashes are a sample that two overlapping sets of rows largely share.
        hashes = np.unique(self.y.astype(np.float32).view(np.uint32) * np.uint32(2654435761))
        features.update(hashes[:_SAMPLED_VALUE_COUNT].tolist())
        return features | {("model", len(self.y), self.names)}

    @cached_property
    def features(self) -> set[Hashable]:
        weights = ("weights", _hash_values(self.weights))
        return self.data_features | self.options | {*self.names, self.call.function, weights}


def _freeze_option(item: tuple[str, Any]) -> Hashable:
    name, value = item
    if isinstance(value, np.ndarray):
        return name, _hash_values(value)
    return name, frozenset(value.items()) if isinstance(value, dict) else value


# From the strictest. Options that do not change the result, such as a larger maxit, may differ.
_KEYS: tuple[Callable[[_Call], Hashable], ...] = (
    lambda call: (call.data, call.options, call.compute_stream_key()),
    lambda call: (call.data, call.options, call.compute_result_key()),
    lambda call: (call.data, call.compute_result_key()),
    lambda call: (call.data, call.options),
)


def pair_calls(cases: Sequence[Case], fits: Sequence[PythonFit]) -> dict[int, int]:
    """Return the index of the fit for each case that has one. No fit is used twice."""
    with np.errstate(all="ignore"):
        r_calls = {i: _Call(case) for i, case in enumerate(cases) if case.obstacle is None}
        python_calls = {j: _Call(fit) for j, fit in enumerate(fits)}
        pairs = {}
        for compute_key in _KEYS:
            queues: dict[Hashable, deque[int]] = defaultdict(deque)
            for j, call in python_calls.items() if r_calls else ():
                queues[compute_key(call)].append(j)
            for i, call in list(r_calls.items()):
                if queue := queues.get(compute_key(call)):
                    pairs[i] = queue.popleft()
                    del r_calls[i], python_calls[pairs[i]]
        matched_sites = {(cases[i].source, fits[j].source) for i, j in pairs.items()}
        return pairs | _pair_similar(r_calls, python_calls, matched_sites) if r_calls else pairs


def _pair_similar(
    r_calls: dict[int, _Call], python_calls: dict[int, _Call], matched_sites: set[tuple[Any, Any]]
) -> dict[int, int]:
    """Pair the calls that differ, those with the largest Jaccard similarity first."""
    postings = defaultdict(list)
    for j, call in python_calls.items():
        for feature in call.data_features:
            postings[feature].append(j)
    # A loop whose cases were capped leaves many fits, which belong to no other R call.
    counts = Counter(call.call.source for call in python_calls.values())
    surplus_sites = {site for _, site in matched_sites if counts[site] > len(r_calls)}
    python_indices, candidates = list(python_calls), []
    for rank, (i, call) in enumerate(r_calls.items() if python_calls else ()):
        center = python_indices[rank * len(python_indices) // len(r_calls)]
        proposed = set()
        for feature in call.data_features & postings.keys():
            start = max(0, bisect.bisect(postings[feature], center) - _MAX_CANDIDATES)
            proposed.update(postings[feature][start : start + 2 * _MAX_CANDIDATES])
        for j in proposed:
            other = python_calls[j]
            sites = call.call.source, other.call.source
            if sites[1] not in surplus_sites or sites in matched_sites:
                shared_count = len(call.features & other.features)
                union_count = len(call.features) + len(other.features) - shared_count
                candidates.append((-shared_count / union_count, abs(j - center), i, j))
    pairs: dict[int, int] = {}
    for *_, i, j in sorted(candidates):
        if i not in pairs and j in python_calls:
            pairs[i] = j
            del python_calls[j]
    return pairs

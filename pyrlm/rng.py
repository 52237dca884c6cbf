"""R's default random stream: Mersenne-Twister, inversion for normals, rejection sampling."""

from copy import deepcopy
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import ndtri

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.limits import MAX_SAMPLE_SIZE, MAX_SEED
from pyrlm.validation.scalars import validate_boolean, validate_integer, validate_number

_STATE_SIZE = 624
_DEFAULT_KINDS = 10403
_UINT32_TO_UNIFORM = 2.3283064365386963e-10
_MIN_UNIFORM = 0.5 * 2.328306437080797e-10
_HASH_SAMPLING_THRESHOLD = 10**7

# set.seed runs k ← 69069·k + 1 modulo 2³² and drops the first 51 values.
# After i steps that is 69069^i · k + Σ 69069^j (j < i), which needs no loop.
_POWERS = np.cumprod(np.array([1] + [69069] * (51 + _STATE_SIZE), dtype=np.uint32), dtype=np.uint32)
_MULTIPLIERS = _POWERS[-_STATE_SIZE:]
_INCREMENTS = np.cumsum(_POWERS[:-1], dtype=np.uint32)[-_STATE_SIZE:]


class RRandom:
    """R's random stream after ``set.seed(seed)``.

    Pass one as ``seed=`` to continue the stream across calls, as R does.

    Parameters
    ----------
    seed
        An integer, as for ``set.seed``.

    Examples
    --------
    >>> rng = RRandom(1)
    >>> rng.runif(2).round(7)
    array([0.2655087, 0.3721239])
    >>> rng.rnorm(1).round(7)
    array([0.1836433])
    """

    _state: Any = None  # replaces the state that `_seed` gives

    def __init__(self, seed: int = 1) -> None:
        self._seed = validate_integer("seed", seed, -MAX_SEED, MAX_SEED)

    def __copy__(self) -> Self:
        return deepcopy(self)

    @cached_property
    def _twister(self) -> np.random.MT19937:
        # Lazy: most fits draw nothing, and take less time than seeding does.
        state = get_unsigned_state(self)
        return _create_twister(state[2:], int(state[1]))

    @classmethod
    def from_random_seed(cls, random_seed: ArrayLike) -> Self:
        """Restore the generator from R's saved state.

        Parameters
        ----------
        random_seed
            The 626 integers of R's ``.Random.seed``.

        Examples
        --------
        >>> rng = RRandom(7)
        >>> restored = RRandom.from_random_seed(rng.random_seed)
        >>> bool(restored.runif(1) == rng.runif(1))
        True
        """
        state = np.asarray(random_seed)
        if state.shape != (_STATE_SIZE + 2,) or state.dtype.kind not in "iu" or state[0] % 100 != 3:
            raise ValueError("expected the 626 integers of .Random.seed for Mersenne-Twister")
        rng = cls()
        position = validate_integer("the position in .Random.seed", state[1], 0, _STATE_SIZE)
        rng._twister = _create_twister(state[2:].astype(np.uint32), position)
        return rng

    @property
    def random_seed(self) -> IntArray:
        """The state, as R's ``.Random.seed``.

        Examples
        --------
        >>> RRandom(1).random_seed[:3].tolist()
        [10403, 624, -169270483]
        """
        return np.array(get_unsigned_state(self).view(np.int32), dtype=np.int64)

    def runif(self, n: int, min: float = 0.0, max: float = 1.0) -> FloatArray:
        """Uniform numbers, as R's ``runif``.

        Parameters
        ----------
        n
            The number of values.
        min, max
            The bounds, both exclusive.

        Examples
        --------
        >>> RRandom(1).runif(2, 10, 20).round(5)
        array([12.65509, 13.72124])
        """
        n = validate_integer("n", n, 0)
        width = validate_number("max", max) - validate_number("min", min)
        if not 0 <= width < np.inf:
            raise ValueError(f"runif needs finite min <= max, not {min} and {max}")
        if width == 0:  # R draws nothing
            return np.full(n, float(min))
        return min + width * self._draw_uniforms(n)

    def rnorm(self, n: int, mean: ArrayLike = 0.0, sd: float = 1.0) -> FloatArray:
        """Normal numbers, as R's ``rnorm``.

        Parameters
        ----------
        n
            The number of values.
        mean
            One mean, or n of them.
        sd
            The standard deviation.

        Examples
        --------
        >>> RRandom(1).rnorm(2).round(7)
        array([-0.6264538,  0.1836433])
        """
        means = np.full(validate_integer("n", n, 0), mean, dtype=np.float64)
        if not 0 <= validate_number("sd", sd) < np.inf:
            raise ValueError(f"'sd' must be finite and not negative, not {sd}")
        if sd == 0:  # R draws nothing
            return means
        high_part, low_part = self._draw_uniforms(2 * means.size).reshape(-1, 2).T
        normals: FloatArray = ndtri((np.floor(2**27 * high_part) + low_part) / 2**27)
        return means + sd * normals

    def sample(self, n: int, size: int | None = None, replace: bool = False) -> IntArray:
        """Random indices: R's ``sample(n, size, replace) - 1``.

        Parameters
        ----------
        n
            The population size; indices range from 0 to n − 1.
        size
            The sample size; n by default.
        replace
            Whether to sample with replacement.

        Examples
        --------
        >>> RRandom(1).sample(10, 3)
        array([8, 3, 6])
        """
        n = validate_integer("n", n, 0, 2**52)
        replace = validate_boolean("replace", replace)
        max_size = MAX_SAMPLE_SIZE if replace and n else min(n, MAX_SAMPLE_SIZE)
        size = validate_integer("size", n if size is None else size, 0, max_size)
        if replace:
            return np.array([self._draw_index(n) for _ in range(size)], dtype=np.int64)
        if n > _HASH_SAMPLING_THRESHOLD and size <= n / 2:  # R rejects duplicates
            seen: dict[int, None] = {}
            while len(seen) < size:
                seen[self._draw_index(n)] = None
            return np.array(list(seen), dtype=np.int64)
        # A partial Fisher-Yates shuffle that stores only the swapped elements.
        swaps: dict[int, int] = {}
        indices = []
        for remaining_count in range(n, n - size, -1):
            position = self._draw_index(remaining_count)
            indices.append(swaps.get(position, position))
            swaps[position] = swaps.get(remaining_count - 1, remaining_count - 1)
        return np.array(indices, dtype=np.int64)

    def _draw_uniforms(self, n: int) -> FloatArray:
        uniforms = self._twister.random_raw(n).view(np.int64).astype(np.float64)
        uniforms *= _UINT32_TO_UNIFORM
        return np.maximum(uniforms, _MIN_UNIFORM, out=uniforms)

    def _draw_index(self, limit: int) -> int:
        """Draw an integer in [0, limit) by rejection, from 16 bits of each output."""
        bit_count = (limit - 1).bit_length()
        while True:
            value = 0
            for _ in range(bit_count // 16 + 1):
                value = value << 16 | self._twister.random_raw() >> 16
            value &= (1 << bit_count) - 1
            if value < limit:
                return value


class _BlankSeed(np.random.bit_generator.ISeedSequence):
    """A no-op seed sequence for a generator whose state is set next: hashing a seed is slow.

    Pickles of `RRandom` name this class and the attributes ``_seed`` and ``_twister``.
    """

    def generate_state(self, n_words: int, dtype: Any = None) -> Any:
        return [0] * n_words


def _create_twister(words: Any, position: int) -> np.random.MT19937:
    twister = np.random.MT19937(_BlankSeed())  # type: ignore[arg-type]
    twister.state = {"bit_generator": "MT19937", "state": {"key": words.tolist(), "pos": position}}
    return twister


def get_unsigned_state(rng: RRandom) -> Any:
    """Return a copy of `random_seed` in uint32, without creating NumPy's generator."""
    state = np.empty(_STATE_SIZE + 2, dtype=np.uint32)
    if "_twister" in vars(rng):
        current = rng._twister.state["state"]
        state[:2], state[2:] = (_DEFAULT_KINDS, current["pos"]), current["key"]
    elif rng._state is not None:
        state[:] = rng._state
    else:
        state[:2] = _DEFAULT_KINDS, _STATE_SIZE
        state[2:] = _MULTIPLIERS * np.uint32(rng._seed % 2**32) + _INCREMENTS
    return state


def set_unsigned_state(rng: RRandom, state: Any) -> None:
    """Continue `rng` from a result of `get_unsigned_state` that compiled code has advanced."""
    rng._state = state
    vars(rng).pop("_twister", None)


def resolve_rng(seed: int | RRandom) -> RRandom:
    """Return the generator for a ``seed=`` argument."""
    if isinstance(seed, RRandom):
        return seed
    if seed is None:
        raise TypeError("'seed' must be an integer or an RRandom, not None")
    return RRandom(seed)

"""R's uniform stream in compiled code, for searches that discard most of their draws.

A `state` is R's ``.Random.seed`` as 626 unsigned 32-bit integers: the kind, the position, and the
624 words. Skipping a draw needs no tempering and no conversion, so it is ten times as fast.

References
----------
Matsumoto and Nishimura (1998), Mersenne Twister. ACM Transactions on Modeling and Computer
Simulation 8(1).
"""

import numpy as np
from numpy.typing import NDArray

from pyrlm.jit.decorators import jit_callee, jit_inline

type TwisterState = NDArray[np.uint32]

_POSITION, _FIRST, _SIZE, _LAG = 1, 2, 624, 397
_END = _FIRST + _SIZE


@jit_inline
def _twist(state: TwisterState, i: int, following: int, lagged: int) -> None:
    word = (int(state[i]) & 0x80000000) | (int(state[following]) & 0x7FFFFFFF)
    state[i] = int(state[lagged]) ^ (word >> 1) ^ (-(word & 1) & 0x9908B0DF)


@jit_callee
def _regenerate(state: TwisterState) -> None:
    for i in range(_FIRST, _END - _LAG):
        _twist(state, i, i + 1, i + _LAG)
    for i in range(_END - _LAG, _END - 1):
        _twist(state, i, i + 1, i + _LAG - _SIZE)
    _twist(state, _END - 1, _FIRST, _FIRST + _LAG - 1)


@jit_inline
def skip_draws(state: TwisterState, count: int) -> None:
    position = int(state[_POSITION]) + count
    while position > _SIZE:
        _regenerate(state)
        position -= _SIZE
    state[_POSITION] = position


@jit_inline
def draw_position(state: TwisterState, count: int) -> int:
    """Return ⌊`count`·U⌋ for the next uniform U."""
    skip_draws(state, 1)
    word = int(state[_FIRST + int(state[_POSITION]) - 1])
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return int(count * ((word ^ (word >> 18)) * 2.0**-32))

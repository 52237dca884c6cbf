"""A progress bar that appears only on a terminal, after a delay."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from tqdm import tqdm

_DELAY_SECONDS = 1


def ignore_progress(increment: int) -> None:
    """The no-op progress callback."""


@contextmanager
def progress_bar(total: int, unit: str, enabled: bool = True) -> Iterator[Callable[[int], object]]:
    """Yield a callback that advances the bar by a number of completed items."""
    if not (enabled and sys.stderr is not None and sys.stderr.isatty()):
        yield ignore_progress
        return
    with tqdm(total=total, unit=unit, delay=_DELAY_SECONDS, leave=False) as bar:
        yield bar.update

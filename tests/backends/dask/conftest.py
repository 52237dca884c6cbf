"""Chunk and tile sizes at which a small problem spans several of each."""

import dask
import pytest

from pyrlm.backends.dask import tasks


@pytest.fixture(autouse=True)
def _use_small_chunks(monkeypatch):
    """Prevent merging of small chunks, and split each chunk into several tiles."""
    monkeypatch.setattr(tasks, "_CELLS_PER_TILE", 512)
    with dask.config.set({"array.chunk-size": 130 * 3 * 8}):
        yield

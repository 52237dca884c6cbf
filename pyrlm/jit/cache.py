"""The disk cache of compiled functions. A damaged, full or read-only cache never fails a fit.

It replaces numba's, which misses a change in a callee from another file, ignores read-only
directories, and raises on a truncated file. Each entry is one checksummed file, with no index.
"""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import numba
import numpy as np
from numba.core import caching, serialize
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.misc.appdirs import user_cache_dir

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
_CHECKSUM_SIZE = hashlib.sha256().digest_size
COMPILED_SOURCES = (
    *("losses.py", "limits.py", "workspace.py", "backends/dispatch.py", "fitting/batch_kernel.py"),
    "fitting/small_fit.py",
    *("jit/*.py", "linalg/*.py", "kernels/*.py", "solvers/*.py"),
)
"""Globs of the files that define compiled functions, or constants that those read."""


def _compute_cache_key() -> str:
    versions = sys.implementation.cache_tag, numba.__version__, np.__version__
    processor = cpu_target.target_context.codegen().magic_tuple()
    settings = numba.config.BOUNDSCHECK, getattr(sys, "abiflags", "")
    digest = hashlib.sha256(repr((versions, processor, settings)).encode())
    for pattern in COMPILED_SOURCES:
        for path in sorted(_PACKAGE_DIRECTORY.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


CACHE_KEY = _compute_cache_key()
"""Depends on no path or time stamp, so a cache can be copied to another installation."""


def list_cache_directories() -> list[Path]:
    """Return the directories that are read, in order. The first writable one is written."""
    default_roots = [_PACKAGE_DIRECTORY / "__pycache__", user_cache_dir("numba", appauthor=False)]
    roots = [numba.config.CACHE_DIR] if numba.config.CACHE_DIR else default_roots
    return [Path(root, f"pyrlm-{CACHE_KEY}") for root in roots]


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """The cache of one function, in the interface that numba's dispatcher calls."""

    used_directories: ClassVar[set[Path]] = set()
    """The directories from which this process has loaded entries, or to which it has saved them."""
    write_error: ClassVar[OSError | None] = None
    """The reason why an entry could not be saved in any directory."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @property
    def cache_path(self) -> str:
        return str(list_cache_directories()[0])

    def _list_paths(self, signature: Any) -> list[Path]:
        function = self._function
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        identity = repr((function.__code__.co_firstlineno, signature)).encode()
        digest = hashlib.sha256(identity + serialize.dumps(closure)).hexdigest()[:12]
        name = f"{function.__module__}.{function.__name__}-{digest}.nbc"
        return [directory / name for directory in list_cache_directories()]

    def has_entry(self) -> bool:
        pattern = f"{self._function.__module__}.{self._function.__name__}-*.nbc"
        return any(any(directory.glob(pattern)) for directory in list_cache_directories())

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        target_context.refresh()
        for path in self._list_paths(signature):
            with suppress(OSError):
                content = path.read_bytes()
                checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
                if hashlib.sha256(payload).digest() == checksum:
                    self.used_directories.add(path.parent)
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # the code holds addresses of this process
            return
        payload = serialize.dumps(result._reduce())
        errors = []
        for path in self._list_paths(signature):
            try:
                _write_atomically(path, hashlib.sha256(payload).digest() + payload)
            except OSError as error:
                errors.append(OSError(error.errno, error.strerror, str(path.parent)))
            else:
                self.used_directories.add(path.parent)
                return
        KernelCache.write_error = errors[0]

"""The kernel cache when it is damaged, full or read-only, and ``pyrlm compile``."""

import errno
import os
from pathlib import Path

import numba
import pytest
from numba.experimental import jitclass

import pyrlm
from pyrlm.cli import main
from pyrlm.jit import cache
from pyrlm.jit.decorators import jit_kernel
from tests.support import run_python


def double(x):
    return 2 * x


def run_new_kernel(function=double):
    """Call a new dispatcher, as a new process would; return whether the cache supplied its code."""
    kernel = jit_kernel(function)
    assert kernel(21) == function(21)
    return bool(kernel.stats.cache_hits)


@pytest.fixture
def directories(tmp_path, monkeypatch):
    paths = [tmp_path / "first", tmp_path / "second"]
    monkeypatch.setattr(cache, "list_cache_directories", lambda: paths)
    monkeypatch.setattr(cache.KernelCache, "used_directories", set())
    monkeypatch.setattr(cache.KernelCache, "write_error", None)
    return paths


def fail_writes(monkeypatch, error_number):
    """Make each write stop halfway. Permissions would not stop root."""
    write_bytes = Path.write_bytes

    def write_half(path, content):
        write_bytes(path, content[: len(content) // 2])
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(Path, "write_bytes", write_half)


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda old: old[:-100], lambda old: old[:999] + bytes(99) + old[1098:]],
    ids=["empty", "truncated", "zeroed"],
)
def test_damaged_entry_is_recompiled_and_replaced(directories, damage):
    assert [run_new_kernel(), run_new_kernel()] == [False, True]
    (entry,) = directories[0].iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run_new_kernel(), run_new_kernel()] == [False, True]


def test_full_disk_fails_no_call_and_leaves_no_file(directories, monkeypatch, tmp_path):
    fail_writes(monkeypatch, errno.ENOSPC)
    assert [run_new_kernel(), run_new_kernel()] == [False, False]
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_warm_read_only_cache_is_used(directories, monkeypatch):
    run_new_kernel()
    fail_writes(monkeypatch, errno.EROFS)
    assert run_new_kernel()


def test_next_directory_replaces_an_unwritable_one(directories):
    directories[0].touch()
    assert [run_new_kernel(), run_new_kernel()] == [False, True]
    assert len(list(directories[1].iterdir())) == 1


def test_closures_do_not_share_an_entry(directories):
    def make_multiplier(factor):
        return lambda x: factor * x

    hits = [run_new_kernel(make_multiplier(factor)) for factor in (2, 3, 2)]
    assert hits == [False, False, True]


def test_compile_exits_2_if_the_cache_cannot_be_written(directories, monkeypatch, capsys):
    fail_writes(monkeypatch, errno.ENOSPC)
    monkeypatch.setattr("pyrlm.warmup.WARMUP_FITS", [lambda x, y: run_new_kernel()])
    assert main(["compile"]) == 2
    assert capsys.readouterr().err == f"pyrlm: error: {directories[0]}: No space left on device\n"


def test_compile_reaches_every_kernel():
    # A loaded kernel contains the code of its callees, which were cached along with it.
    program = """
import importlib, inspect, pkgutil, numba, pyrlm
from pyrlm.cli import main

def get_dispatcher(value):
    value = getattr(value, "__dict__", {}).get("compiled", value)
    return value if isinstance(value, numba.core.dispatcher.Dispatcher) else None

def add_with_callees(dispatcher):
    if dispatcher is None or dispatcher in reached:
        return
    reached.add(dispatcher)
    names = dispatcher.py_func.__code__.co_names
    for value in [dispatcher.py_func.__globals__.get(name) for name in names]:
        for callee in [vars(value).get(n) for n in names] if inspect.ismodule(value) else [value]:
            add_with_callees(get_dispatcher(callee))

assert main(["compile"]) == 0
names = [m.name for m in pkgutil.walk_packages(pyrlm.__path__, "pyrlm.") if "__" not in m.name]
values = [value for name in names for value in list(vars(importlib.import_module(name)).values())]
dispatchers, reached = set(map(get_dispatcher, values)) - {None}, set()
for dispatcher in dispatchers:
    add_with_callees(dispatcher if dispatcher.signatures else None)
print(sorted(each.__name__ for each in dispatchers - reached if each.stats.cache_path))
"""
    message, missed_kernels = run_python("-c", program).splitlines()
    assert cache.CACHE_KEY in message
    assert missed_kernels == "[]", "add a fit that calls these to pyrlm.warmup.WARMUP_FITS"


def test_other_numba_code_compiles_after_a_fit():
    pyrlm.rlm([1, 2, 3, 4], [1, 3, 2, 5], maxit=99)

    @jitclass([("count", numba.int64)])
    class Counter:
        def __init__(self, count):
            self.count = count

    assert Counter(3).count == 3

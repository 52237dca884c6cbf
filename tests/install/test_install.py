"""The package installed in a new environment outside the checkout, with no extras."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[2]
FIRST_FIT = shlex.split(
    re.search(r"pyrlm fit .*", (ROOT / "README.md").read_text())[0], comments=True
)
SLOPE = "1.1009"


def run_command(*command, cwd, status=0, **environment):
    process = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert process.returncode == status, process.stdout + process.stderr
    return process


@pytest.fixture(scope="module")
def install_package(tmp_path_factory):
    """A function that installs from one kind of source and returns the environment directory."""
    work_directory = tmp_path_factory.mktemp("install")
    run_command(sys.executable, "-m", "build", "--outdir", work_directory, ROOT, cwd=work_directory)
    sources = {
        "wheel": next(work_directory.glob("*.whl")),
        "sdist": next(work_directory.glob("*.tar.gz")),
        "git": f"git+{ROOT.as_uri()}",
    }

    def install(kind):
        if not (work_directory / kind).exists():
            run_command(sys.executable, "-m", "venv", kind, cwd=work_directory)
            run_command(
                work_directory / kind / "bin" / "pip",
                "install",
                "--quiet",
                sources[kind],
                cwd=work_directory,
            )
        return work_directory / kind

    return install


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_fit_record_and_verify(install_package, kind, tmp_path):
    pyrlm = install_package(kind) / "bin" / "pyrlm"
    assert SLOPE in run_command(pyrlm, *FIRST_FIT[1:], cwd=tmp_path).stdout
    (tmp_path / "analysis.R").write_text('MASS::rlm(stack.loss ~ ., stackloss, method = "MM")')
    run_command(pyrlm, "record", "analysis.R", "--out", "cases", cwd=tmp_path)
    assert len(list(tmp_path.glob("cases/*.json"))) == 1
    run_command(pyrlm, "verify", "cases", cwd=tmp_path)


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [(["check", "phones", "calls ~ year"], "r"), ([*FIRST_FIT[1:], "--plot", "fit.png"], "plot")],
)
def test_missing_extra_error_is_one_line(install_package, arguments, extra, tmp_path):
    process = run_command(
        install_package("wheel") / "bin" / "pyrlm", *arguments, cwd=tmp_path, status=2
    )
    (line,) = process.stderr.splitlines()
    assert f"[{extra}]" in line


def test_missing_sklearn_error_names_extra(install_package, tmp_path):
    python = install_package("wheel") / "bin" / "python"
    process = run_command(python, "-c", "import pyrlm.sklearn", cwd=tmp_path, status=1)
    assert "[sklearn]" in process.stderr.splitlines()[-1]


def test_fit_without_writable_cache_directory(install_package, tmp_path):
    # Permissions do not stop root, so a regular file blocks each cache directory.
    environment = install_package("wheel")
    source = next(environment.glob("lib/*/site-packages/pyrlm"))
    copy = shutil.copytree(source, tmp_path / "pyrlm", ignore=shutil.ignore_patterns("__pycache__"))
    for directory in {path.parent for path in copy.rglob("*.py")}:
        (directory / "__pycache__").touch()
    cache_variables = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(copy / "__pycache__")
    )
    process = run_command(
        environment / "bin" / "python", "-m", *FIRST_FIT, cwd=tmp_path, **cache_variables
    )
    assert SLOPE in process.stdout
    assert not list(tmp_path.rglob("*.nbc"))


def test_compile_fills_a_cache_that_another_installation_uses(install_package, tmp_path):
    environment = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    run_command(install_package("wheel") / "bin" / "pyrlm", "compile", cwd=tmp_path, **environment)
    entries = set(tmp_path.rglob("*.nbc"))
    for method in ("M", "MM", "S", "tau"):
        command = [install_package("git") / "bin" / "pyrlm", "fit", "hills", "time ~ ."]
        run_command(*command, "--method", method, cwd=tmp_path, **environment)
    assert set(tmp_path.rglob("*.nbc")) == entries != set()


def test_concurrent_compilation_prints_notice_only_on_terminal(install_package, tmp_path):
    command = [install_package("wheel") / "bin" / "pyrlm", *FIRST_FIT[1:]]
    options = {
        "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        "stdout": subprocess.PIPE,
        "text": True,
    }
    pty_master, pty_slave = os.openpty()
    processes = [
        subprocess.Popen(command, stderr=stream, **options)
        for stream in (pty_slave, subprocess.PIPE)
    ]
    (first, _), (second, piped) = (process.communicate() for process in processes)
    assert SLOPE in first
    assert (second, piped) == (first, "")
    assert subprocess.run(command, stderr=pty_slave, check=True, **options).stdout == first
    (line,) = os.read(pty_master, 4096).decode().splitlines()
    assert "compiling" in line


def test_latest_rpy2_works_or_error_suggests_working_command(install_package, tmp_path):
    environment = install_package("sdist") / "bin"
    check = [environment / "pyrlm", "check", "hills", "time ~ dist"]
    run_command(environment / "pip", "install", "--quiet", "rpy2", cwd=tmp_path)
    is_old = (
        run_command("Rscript", "-e", 'cat(getRversion() < "4.5")', cwd=tmp_path).stdout == "TRUE"
    )
    if is_old:
        suggested_command = run_command(*check, cwd=tmp_path, status=2).stderr.partition(", run ")[
            2
        ]
        path = f"{environment}{os.pathsep}{os.environ['PATH']}"
        run_command("bash", "-c", f"yes | {suggested_command}", cwd=tmp_path, PATH=path)
    assert "agrees" in run_command(*check, cwd=tmp_path).stdout

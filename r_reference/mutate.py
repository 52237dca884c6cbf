"""Mutation test: each of these small changes must make some frozen case fail.

Run ``python -m r_reference.mutate``. Each mutation is applied to a temporary copy and recompiled.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
TESTS = "tests/parity/test_fixtures.py::test_matches_r"

# A pattern in the package's code, and its replacement.
MUTATIONS = {
    "0.6745 becomes the exact quartile": (r"= 0\.6745\b", "= 0.6744897501960817"),
    "1.4826 becomes 1/0.6745": (r"= 1\.4826\b", "= 1 / 0.6745"),
    "1.548 becomes 1.54764": (r"= 1\.548\b", "= 1.54764"),
    "a scale divides by n, not n - p": (r" - equation\.subtracts_p \* backend\.p", ""),
    "the loop stops at 1.01 times acc": (r"<= options\.acc\b", "<= 1.01 * options.acc"),
}


def run_tests(mutation=None):
    """Return pytest's exit status and its last line."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        copy = Path(temporary_directory)
        for part in ("pyrlm", "tests", "r_reference", "fixtures/cases"):
            shutil.copytree(ROOT / part, copy / part, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        if mutation is not None:
            apply_mutation(copy / "pyrlm", *mutation)
        command = [sys.executable, "-m", "pytest", "-q", "--tb=no", TESTS]
        run = subprocess.run(command, cwd=copy, capture_output=True, text=True)
    return run.returncode, run.stdout.strip().rpartition("\n")[2]


def apply_mutation(package, pattern, replacement):
    match_count = 0
    # The verifier's own constants must stay as they are.
    for path in set(package.rglob("*.py")) - set(package.glob("parity/*.py")):
        text, count = re.subn(pattern, replacement, path.read_text(encoding="utf-8"))
        path.write_text(text, encoding="utf-8")
        match_count += count
    if not match_count:
        sys.exit(f"the code no longer has {pattern!r}: update {__file__}")


def main():
    failure_count = 0
    for name, mutation in ({"no mutation": None} | MUTATIONS).items():
        status, summary = run_tests(mutation)
        as_expected = status == (0 if mutation is None else 1)
        failure_count += not as_expected
        print(f"{'ok ' if as_expected else 'BAD'} {name}: {summary}", flush=True)
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main())

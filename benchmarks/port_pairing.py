"""Time `verify --script` against a plain `verify`: ``python -m benchmarks.port_pairing [N ...]``.

R records N fits of 20 rows, and the port makes them in reverse order. The times are the CPU
seconds of the whole command, with the port's own process.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from pyrlm.parity import record

ANALYSIS = """
set.seed(1)
x <- cbind(1, 1:20)
for (i in seq_len(as.integer(commandArgs(TRUE)))) fit <- MASS::rlm(x, rnorm(20), maxit = 200)
"""
PORT = """
import sys, numpy as np, pyrlm
x = np.column_stack([np.ones(20), np.arange(1, 21)])
for y in pyrlm.RRandom(1).rnorm(20 * int(sys.argv[1])).reshape(-1, 20)[::-1]:
    fit = pyrlm.rlm(x, y, maxit=200)
"""


def time_verify(*arguments):
    before = os.times()
    command = [sys.executable, "-m", "pyrlm", "verify", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)
    after = os.times()
    return (
        after.children_user - before.children_user + after.children_system - before.children_system
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[1000, 10_000])
    counts = sorted(parser.parse_args().counts, reverse=True)
    with tempfile.TemporaryDirectory() as directory:
        analysis, port, cases = (Path(directory, name) for name in ("a.R", "port.py", "cases"))
        analysis.write_text(ANALYSIS)
        port.write_text(PORT)
        paths = record(analysis, cases, args=[str(counts[0])]).cases
        for count in counts:
            for path in paths[count:]:
                path.unlink(missing_ok=True)
            plain, paired = time_verify(cases), time_verify(cases, "--script", port, "--", count)
            times = f"{plain:.1f} s, with --script {paired:.1f} s"
            print(f"{count:>6} calls: {times}: {paired / plain:.2f}×")


if __name__ == "__main__":
    main()

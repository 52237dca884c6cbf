"""Every benchmark, in the order of the results table."""

from benchmarks import workloads
from benchmarks.lmrob import LMROB_BENCHMARKS
from benchmarks.post_fit import generate_post_fit_benchmarks

BENCHMARKS = [*workloads.BENCHMARKS, *LMROB_BENCHMARKS, *generate_post_fit_benchmarks()]

"""Check pyrlm against R on your own analysis.

:func:`record` saves the ``rlm`` and ``lqs`` calls of an R script as cases. :func:`verify` refits
them without R, or checks your Python port against them, as do :func:`assert_matches_cases` and
:func:`assert_matches_case`. :func:`case_tests` makes pytest tests of them. :func:`compare` and
:func:`assert_matches_r` fit in both languages at once, through rpy2.

``EXAMPLE`` is the path of one small case, and ``RECORDER`` that of the R file behind `record`.
"""

from pathlib import Path

from pyrlm.parity.case import Case, load
from pyrlm.parity.comparison import Comparison
from pyrlm.parity.live import assert_matches_r, compare
from pyrlm.parity.port import assert_matches_case
from pyrlm.parity.recording import RECORDER, Recording, record
from pyrlm.parity.verification import Verification, assert_matches_cases, case_tests, verify

EXAMPLE = Path(__file__).with_name("example.json")

__all__ = [
    "EXAMPLE",
    "RECORDER",
    "Case",
    "Comparison",
    "Recording",
    "Verification",
    "assert_matches_case",
    "assert_matches_cases",
    "assert_matches_r",
    "case_tests",
    "compare",
    "load",
    "record",
    "verify",
]

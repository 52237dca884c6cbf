"""Check directories of cases, or a Python port against them, without R."""

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

lazy import pytest

from pyrlm.parity.capture import CapturedCall, capture_calls, run_script
from pyrlm.parity.case import Case, load
from pyrlm.parity.comparison import (
    STATUS_DESCRIPTIONS,
    Comparison,
    compare_case,
    encode_differences,
    format_differences,
    format_headline,
    join_lines,
    make_comparison,
)
from pyrlm.parity.formulas import check_formula
from pyrlm.parity.port import UNOBSERVED_FIELDS, compare_port
from pyrlm.parity.python_fits import list_fits
from pyrlm.parity.selection import CaseSelection
from pyrlm.parity.tolerances import TOLERANCE
from pyrlm.progress import progress_bar


@dataclass(frozen=True)
class Verification:
    """The result of :func:`verify`. ``str()`` gives a report.

    Attributes
    ----------
    comparisons : tuple of Comparison
        One for each case.
    other_files : tuple of str
        JSON files in the directories that are not cases.
    extra_fits : tuple of str
        The file and line of each fit of a port that has no case. These do not fail.

    Examples
    --------
    >>> import pyrlm.parity
    >>> pyrlm.parity.verify(pyrlm.parity.EXAMPLE).counts
    {'agrees': 1}
    """

    comparisons: tuple[Comparison, ...]
    other_files: tuple[str, ...] = ()
    extra_fits: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether every case passes."""
        return all(self.comparisons)

    @property
    def counts(self) -> dict[str, int]:
        """The number of cases with each status."""
        counts = Counter(comparison.status for comparison in self.comparisons)
        return {status: counts[status] for status in STATUS_DESCRIPTIONS if counts[status]}

    @property
    def differences(self) -> dict[str, float]:
        """The largest difference in each field, apart from those within a wider tolerance."""
        largest: dict[str, float] = {}
        for comparison in self.comparisons:
            for field, difference in comparison.differences.items():
                if difference > comparison.tolerances.get(field, -1):
                    largest[field] = max(difference, largest.get(field, 0.0))
        return largest

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        sites = defaultdict(list)
        for comparison in self.comparisons:
            sites[comparison.source or comparison.name].append(comparison)
        lines = [join_lines([f"{name}: not a case, skipped"]) for name in self.other_files]
        lines += filter(None, map(_format_site, sites.values()))
        for site, count in Counter(self.extra_fits).items():
            lines.append(
                join_lines([f"{site}: {count} Python fit{'s' * (count > 1)} with no case"])
            )
        # Failures come last, next to the totals, where a terminal still shows them.
        sections = ["\n".join(lines)] if lines else []
        sections += [text for site in sites.values() for text in _format_failures(site)]
        if self.differences:
            title = f"Largest difference from R in each field (the tolerance is {TOLERANCE:g}):"
            sections.append(join_lines([title, *format_differences(self.differences, {})]))
        skipped_count = self.counts.get("skipped", 0)
        total = len(self.comparisons) - skipped_count
        passed_count = sum(map(bool, self.comparisons)) - skipped_count
        counts = [f"{count:>6} {status}" for status, count in self.counts.items()]
        summary = f"{'OK' if self.ok else 'FAILED'}: {passed_count} of {total} cases pass"
        summary += f", and {skipped_count} were skipped." if skipped_count else "."
        return "\n\n".join([*sections, "\n".join([*counts, summary])])

    def to_dict(self) -> dict[str, Any]:
        """The whole report, ready for JSON.

        Examples
        --------
        >>> import pyrlm.parity
        >>> list(pyrlm.parity.verify(pyrlm.parity.EXAMPLE).to_dict())
        ['ok', 'tolerance', 'counts', 'differences', 'cases', 'other_files', 'extra_fits']
        """
        return {
            "ok": self.ok,
            "tolerance": TOLERANCE,
            "counts": self.counts,
            "differences": encode_differences(self.differences),
            "cases": [comparison.to_dict() for comparison in self.comparisons],
            "other_files": list(self.other_files),
            "extra_fits": list(self.extra_fits),
        }


def _format_site(comparisons: list[Comparison]) -> str | None:
    """Summarize the cases of one call site. A case with no site is listed only if excused."""
    first = comparisons[0]
    if first.source is None:
        is_excused = first.ok and (first.status != "agrees" or "model_matrix" in first.not_compared)
        return join_lines(format_headline(first) + _format_caveats(first)) if is_excused else None
    counts = Counter(comparison.status for comparison in comparisons)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    lines = [f"{first.source}: {tally}", f"R:      {first.call}"]
    python_sources = dict.fromkeys(each.python_source for each in comparisons if each.python_source)
    if python_sources:
        lines.append(f"Python: {', '.join(python_sources)}")
    elif first.python_call:
        lines.append(f"Python: {first.python_call.partition('; fit = pyrlm.')[2]}")
    for comparison in filter(None, comparisons):
        lines += format_headline(comparison)[1:] + _format_caveats(comparison)
    return join_lines(list(dict.fromkeys(lines)))


def _format_caveats(comparison: Comparison) -> list[str]:
    """Return what a case that passes left unverified."""
    fields = comparison.not_compared
    if comparison.python_source is not None:  # true of every fit of a port
        fields = tuple(field for field in fields if field not in UNOBSERVED_FIELDS)
    return [*comparison.notes] + [f"not compared with R: {', '.join(fields)}"] * bool(fields)


def _format_failures(comparisons: list[Comparison]) -> Iterator[str]:
    """Yield the report of a site's first failure of each kind."""
    failures = defaultdict(list)
    for comparison in comparisons:
        if not comparison.ok:
            failures[comparison.status, comparison.cause].append(comparison)
    for first, *others in failures.values():
        yield str(first) + f"\n  and {len(others)} more like it at this site" * bool(others)


def verify(
    *paths: str | os.PathLike[str],
    progress: bool = True,
    script: str | os.PathLike[str] | None = None,
    args: Sequence[str] = (),
    skip: Sequence[str] = (),
    max_per_site: int | None = None,
) -> Verification:
    """Compare recorded R calls with pyrlm's refits, or with your own port. R is not needed.

    Parameters
    ----------
    *paths
        Case files, and directories to search for ``*.json`` at any depth.
    script : path, optional
        A Python program to run unchanged. Its fits are paired with the cases by their content.
        Its standard output goes to standard error.
    args
        The script's command-line arguments.
    skip
        Call sites such as ``"analysis.R:12"``, or names of case files. Wildcards are allowed.
    max_per_site
        The most cases to verify for one call site. The others count as skipped.
    progress
        Whether a long run shows a progress bar on a terminal.

    Raises
    ------
    FileNotFoundError
        If a path does not exist.
    ValueError
        If a path has no case, a case is damaged or of a newer format, or `skip` names no case.
    RuntimeError
        If the script fails.

    Examples
    --------
    >>> import pyrlm.parity
    >>> pyrlm.parity.verify(pyrlm.parity.EXAMPLE).ok
    True
    """
    selection = CaseSelection(paths, skip, max_per_site)
    if script is not None:
        entries = list(selection)
        return _verify_port(selection, entries, run_script(script, args), progress)
    if args:
        raise ValueError("'args' are the arguments of a script, and no script is given")
    comparisons = []
    with progress_bar(selection.file_count, "case", progress) as advance:
        for case, reason in selection:
            comparisons.append(_skip_case(case, reason) if reason else verify_case(case))
            advance(1)
    return Verification(comparisons=tuple(comparisons), other_files=tuple(selection.other_files))


@contextlib.contextmanager
def assert_matches_cases(
    *paths: str | os.PathLike[str], skip: Sequence[str] = (), max_per_site: int | None = None
) -> Iterator[SimpleNamespace]:
    """Verify the fits that are made inside a ``with`` block, in any thread, against the cases.

    At its end, this raises an ``AssertionError`` with the report unless every case has a fit that
    matches it. The object that it yields then has the attribute ``verification``.

    Parameters
    ----------
    *paths, skip, max_per_site
        As for :func:`verify`.

    Examples
    --------
    >>> import pyrlm.parity
    >>> with pyrlm.parity.assert_matches_cases(pyrlm.parity.EXAMPLE) as port:
    ...     fit = pyrlm.rlm("calls ~ year", pyrlm.datasets.load("phones"), method="MM")
    >>> port.verification.counts
    {'agrees': 1}
    """
    __tracebackhide__ = True
    selection = CaseSelection(paths, skip, max_per_site)
    entries, port = list(selection), SimpleNamespace(verification=None)
    with capture_calls() as calls:
        yield port
    port.verification = _verify_port(selection, entries, calls, progress=False)
    if not port.verification.ok:
        raise AssertionError(str(port.verification))


def verify_case(case: Case) -> Comparison:
    """Compare R's result with a refit of its matrix, and that matrix with its formula's."""
    return check_formula(compare_case(case), case)


def _skip_case(case: Case, reason: str) -> Comparison:
    return make_comparison(case, "skipped", notes=(reason,))


def _verify_port(
    selection: CaseSelection,
    entries: list[tuple[Case, str | None]],
    calls: list[CapturedCall],
    progress: bool,
) -> Verification:
    cases = [case for case, reason in entries if reason is None]
    with progress_bar(len(cases), "case", progress) as advance:
        comparisons, extra_fits = compare_port(cases, list(list_fits(calls)), advance)
    compared = iter(comparisons)
    return Verification(
        comparisons=tuple(
            _skip_case(c, reason) if reason else next(compared) for c, reason in entries
        ),
        other_files=tuple(selection.other_files),
        extra_fits=extra_fits,
    )


def case_tests(
    *paths: str | os.PathLike[str], skip: Sequence[str] = (), max_per_site: int | None = None
) -> Callable[[str], None]:
    """Make a pytest test that runs once for each case. Give it a name that starts with ``test``.

    Parameters
    ----------
    *paths, skip, max_per_site
        As for :func:`verify`. Finding no case is an error. Each test ID starts with its call site.

    Examples
    --------
    >>> import pyrlm.parity
    >>> test_matches_r = pyrlm.parity.case_tests(pyrlm.parity.EXAMPLE)
    """
    selection = CaseSelection(paths, skip, max_per_site)
    # Absolute paths, since another test may change the current directory.
    entries = [(case.source, Path(case.name).absolute(), reason) for case, reason in selection]
    root = os.path.commonpath([path.parent for _, path, _ in entries])
    sites = defaultdict(list)
    for source, path, reason in entries:
        name = path.relative_to(root).with_suffix("").as_posix()
        marks = [pytest.mark.skip(reason=reason)] if reason else []
        sites[source].append(
            pytest.param(str(path), id=f"{source}/{name}" if source else name, marks=marks)
        )

    @pytest.mark.parametrize("path", [param for site in sites.values() for param in site])
    def test_case(path: str) -> None:
        comparison = verify_case(load(path))
        if not comparison.ok:
            pytest.fail(str(comparison), pytrace=False)

    return test_case

"""Write docs/parity.md: ``python -m r_reference.parity_page [--draws N] [RSCRIPT ...]``.

The fixtures are always measured. Each Rscript named makes the same cases again, and the random
calls go to the R that rpy2 loads.
"""

import argparse
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from tqdm import trange

from pyrlm.parity import Verification, load, verify
from pyrlm.parity.comparison import compare_case
from pyrlm.parity.tolerances import NUMERIC_FIELDS
from r_reference.random_calls import make_random_case

ROOT = Path(__file__).parents[1]
PAGE = """\
# Parity with R

Each figure is the largest relative difference between pyrlm and R, measured as in
[Verification](verification.md#what-is-compared), which also explains the statuses.
The tolerance is 1e-8. Steps, warnings, errors, ranks, chosen subsets and the random stream must be
equal. Fields within a wider roundoff bound are left out. `python -m r_reference.parity_page`
makes this page.

Above a condition number of about 1e6, two correct QR factorizations differ by more than 1e-8. Near
1e8, R and pyrlm can also disagree on whether a subset is singular, when its smallest pivot is
within a few percent of R's threshold. MM then has another start, and `verify` reports it.

## Cases

{runs}

The listed cases are those of `r_reference/cases.R`. The random calls draw both data and options
from a seed; `pytest -m live tests/parity -k random_calls --draws {draws}` repeats them.
[`lmrob`](lmrob.md#agreement-with-r) has its own counts.

## Worst difference by field

{fields}

## Worst difference by feature

For the frozen fixtures. A dash is a field that the feature does not have.

{features}
"""


def format_table(rows):
    header, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])


def format_max_errors(verification, fields):
    differences = verification.differences
    return [f"{differences[field]:.0e}" if field in differences else "–" for field in fields]


def format_statuses(verification):
    return ", ".join(f"{count:,} {status}" for status, count in verification.counts.items())


def format_versions(case):
    return "R {R}, MASS {MASS}".format(**case.versions)


def verify_listed_cases(title, directory):
    verification = verify(directory)
    return title, format_versions(load(verification.comparisons[0].name)), verification


def regenerate_and_verify(rscript):
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run([rscript, "r_reference/make_cases.R", directory], cwd=ROOT, check=True)
        return verify_listed_cases("Listed cases, made again", directory)


def verify_random_calls(draws):
    comparisons = tuple(
        compare_case(make_random_case(index)) for index in trange(draws, disable=None)
    )
    return "Random calls", format_versions(make_random_case(0)), Verification(comparisons)


def group_by_feature(verification):
    groups = defaultdict(list)
    for comparison in verification.comparisons:
        groups[Path(comparison.name).parent.name].append(comparison)
    return {feature: Verification(tuple(group)) for feature, group in groups.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20_000)
    parser.add_argument("rscript", nargs="*")
    arguments = parser.parse_args()
    runs = [
        verify_listed_cases("Listed cases, frozen", ROOT / "fixtures" / "cases"),
        *map(regenerate_and_verify, arguments.rscript),
        verify_random_calls(arguments.draws),
    ]
    names = [field for field in NUMERIC_FIELDS if field in runs[0][2].differences]
    fields = [f"`{name}`" for name in names]
    overview = [
        [title, r, f"{len(run.comparisons):,}", format_statuses(run)] for title, r, run in runs
    ]
    columns = [["field", *fields]]
    columns += [[title, *format_max_errors(run, names)] for title, _, run in (runs[0], runs[-1])]
    features = [
        [feature, str(len(run.comparisons)), *format_max_errors(run, names)]
        for feature, run in group_by_feature(runs[0][2]).items()
    ]
    page = PAGE.format(
        draws=arguments.draws,
        runs=format_table([["set", "reference", "cases", "statuses"], *overview]),
        fields=format_table(list(zip(*columns, strict=True))),
        features=format_table([["feature", "cases", *fields], *features]),
    )
    (ROOT / "docs" / "parity.md").write_text(page, encoding="utf-8")
    for *_, run in runs:
        print(*(each for each in run.comparisons if not each), sep="\n")
    return 0 if all(run for *_, run in runs) else 1


if __name__ == "__main__":
    raise SystemExit(main())

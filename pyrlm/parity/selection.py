"""Find case files, and decide which cases are skipped."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from pyrlm.parity.case import Case, NotACaseError, load
from pyrlm.validation.scalars import validate_integer


class CaseSelection:
    """The cases under some paths. Iterating loads one at a time, since each holds its data."""

    def __init__(
        self,
        paths: Sequence[str | os.PathLike[str]],
        skip: str | Sequence[str],
        max_per_site: int | None,
    ) -> None:
        if not paths:
            raise ValueError("give at least one case file or directory")
        if max_per_site is not None:
            validate_integer("max_per_site", max_per_site, 1)
        self._files = [(path, _find_json_files(path)) for path in map(Path, paths)]
        self._patterns = [skip] if isinstance(skip, str) else list(skip)
        self._max_per_site = max_per_site
        self.file_count = sum(len(files) for _, files in self._files)
        self.other_files: list[str] = []
        """The JSON files that are not cases, once the iteration has ended."""

    def __iter__(self) -> Iterator[tuple[Case, str | None]]:
        """Yield each case, with the reason if it is skipped."""
        site_counts: Counter[str] = Counter()
        unused_patterns = set(self._patterns)
        for case in self._load_cases():
            patterns = [pattern for pattern in self._patterns if _is_named(case, pattern)]
            unused_patterns.difference_update(patterns)
            if patterns:
                yield case, f"skipped by the pattern {patterns[0]!r}"
                continue
            site_counts[site := str(case.source or case.call)] += 1
            is_over = self._max_per_site is not None and site_counts[site] > self._max_per_site
            yield case, f"over the limit of {self._max_per_site} for its site" if is_over else None
        if unused_patterns:
            raise ValueError(f"no case has the name or call site {min(unused_patterns)!r} to skip")
        if not site_counts:
            raise ValueError("every case is skipped, so nothing would be verified")

    def _load_cases(self) -> Iterator[Case]:
        for path, files in self._files:
            previous_count = len(self.other_files)
            for file in files:
                try:
                    yield load(file)
                except NotACaseError:
                    if file == path:
                        raise
                    self.other_files.append(str(file))
            if len(self.other_files) - previous_count == len(files):
                raise ValueError(f"no cases were found in {path}")


def _find_json_files(path: Path) -> list[Path]:
    if not path.exists():
        raise FileNotFoundError(f"there is no file or directory {path}")
    if not path.is_dir():
        return [path]
    # Skip hidden files, such as macOS's "._" copies.
    return sorted(file for file in path.rglob("[!.]*.json") if not file.is_dir())


def _is_named(case: Case, pattern: str) -> bool:
    path = Path(case.name)
    names = [case.name, path.name, path.stem] + [str(case.source)] * (case.source is not None)
    return any(name == pattern or fnmatchcase(name, pattern) for name in names)

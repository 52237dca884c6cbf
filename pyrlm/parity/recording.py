"""Run an R script and save each of its robust fits as a case."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pyrlm.validation.scalars import validate_integer

RECORDER = Path(__file__).with_name("recorder.R")


@dataclass(frozen=True)
class Recording:
    """The result of :func:`record`.

    Attributes
    ----------
    cases : tuple of pathlib.Path
        The new case files, in the order of their calls.
    returncode : int
        The script's exit status. The cases made before a failure are kept.
    omitted_count : int
        The number of calls that `max_per_site` left out.

    Examples
    --------
    >>> from pyrlm.parity import Recording
    >>> Recording(cases=(), returncode=0).cases
    ()
    """

    cases: tuple[Path, ...]
    returncode: int
    omitted_count: int = 0


def record(
    script: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    args: Sequence[str] = (),
    rscript: str | os.PathLike[str] = "Rscript",
    max_per_site: int | None = None,
) -> Recording:
    """Run an unchanged R script, and save each call of ``rlm``, ``lqs`` and ``lmrob`` as a case.

    The script runs in the current directory, and its output and random stream are what they would
    have been. R needs only MASS; rpy2 is not used. The cases hold the script's data.

    Parameters
    ----------
    script : path
        The R script, or an R Markdown or Quarto file, which needs knitr.
    out : path
        The directory for the cases, created if missing. Existing files are not changed, and the
        new ones take the free numbers: ``analysis-0001.json`` and so on.
    args : sequence of str
        The script's own command-line arguments.
    rscript : path
        The ``Rscript`` program to run.
    max_per_site : int, optional
        The most cases to save for one line of the script, such as a fit inside ``boot()``.

    Returns
    -------
    Recording

    Raises
    ------
    OSError
        If a call could not be saved. The other cases are kept, and no partial file remains.

    Examples
    --------
    >>> import pyrlm.parity
    >>> pyrlm.parity.record("no-such-script.R", "cases")
    Traceback (most recent call last):
    FileNotFoundError: there is no R script at no-such-script.R
    """
    script, out = Path(script), Path(out)
    if not script.is_file():
        raise FileNotFoundError(f"there is no R script at {script}")
    program = shutil.which(rscript)
    if program is None:
        raise FileNotFoundError(
            f"{rscript} was not found. Install R, or give the path of its Rscript. For an R on "
            f"another machine, copy {RECORDER} there and follow the lines at its top."
        )
    if max_per_site is not None:
        validate_integer("max_per_site", max_per_site, 1)
    if out.is_file():
        raise NotADirectoryError(f"{out} is a file, and the cases need a directory")
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        raise PermissionError(f"cannot write cases to {out}")
    is_markdown = script.suffix.lower() in (".rmd", ".qmd")
    # Rscript would read a name such as "-e.R" as an option.
    name = f"./{script}" if str(script).startswith("-") else script
    with tempfile.TemporaryDirectory() as log_directory:
        environment = os.environ | {
            "R_TESTS": RECORDER.with_name("startup.R").as_posix(),
            "PYRLM_CASES": str(out.absolute()),
            "PYRLM_STEM": script.stem,
            "PYRLM_MAX_PER_SITE": str(max_per_site or "Inf"),
            "PYRLM_LOG": log_directory,
            "PYRLM_SCRIPT": script.resolve().as_posix(),
            "PYRLM_ROOT": Path.cwd().resolve().as_posix(),
            "PYRLM_IS_WORKER": "",
        }
        command = [program, RECORDER.with_name("knit.R") if is_markdown else name, *args]
        log = Path(log_directory)
        try:
            returncode = subprocess.run(command, env=environment, check=False).returncode
        finally:
            # R was killed while it wrote these.
            unfinished = [marker.stem for marker in log.glob("*.pending")]
            for case_name in unfinished:
                shutil.rmtree(out / f"{case_name}.lock", ignore_errors=True)
        cases = [out / marker.stem for marker in log.glob("*.saved")]
        if failure_count := len(unfinished) + len(list(log.glob("*.failed"))):
            raise OSError(
                f"{failure_count} of the calls in {script} could not be saved in {out}, which "
                f"has the other {len(cases)}. Check the free disk space and the file size limit"
            )
        return Recording(
            cases=tuple(sorted(cases, key=lambda path: (len(path.name), path.name))),
            returncode=returncode,
            omitted_count=sum(path.stat().st_size for path in log.glob("omitted")),
        )

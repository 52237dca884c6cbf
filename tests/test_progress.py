"""The progress bar."""

import io
import sys

from pyrlm.progress import progress_bar


def test_progress_bar_is_shown_only_on_tty(monkeypatch):
    for is_tty in (False, True):
        stream = io.StringIO()
        stream.isatty = lambda is_tty=is_tty: is_tty
        monkeypatch.setattr(sys, "stderr", stream)
        monkeypatch.setattr("pyrlm.progress._DELAY_SECONDS", 0)
        with progress_bar(7, "fit") as advance:
            advance(1)
        assert ("0/7" in stream.getvalue()) == is_tty

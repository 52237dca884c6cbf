"""The Python code blocks of the README and of each manual page run in order."""

import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parent.parent
CODE_BLOCK_PATTERN = re.compile(
    r"^(<!-- needs R -->\n+)?```python\n(.*?)^```", re.MULTILINE | re.DOTALL
)


def collect_page_params():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]:
        blocks = CODE_BLOCK_PATTERN.findall(page.read_text(encoding="utf-8"))
        if blocks_without_r := [code for needs_r, code in blocks if not needs_r]:
            yield pytest.param(blocks_without_r, id=page.stem)
        if len(blocks_without_r) < len(blocks):
            all_blocks = [code for _, code in blocks]
            yield pytest.param(all_blocks, id=f"{page.stem} with R", marks=pytest.mark.live)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("blocks", list(collect_page_params()))
def test_examples_run(blocks, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code in blocks:
        exec(code, namespace)

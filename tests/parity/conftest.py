import json
from pathlib import Path

import pytest

CASES = Path(__file__).parents[2] / "fixtures" / "cases"


@pytest.fixture
def write_edited_case(tmp_path):
    """Saves a copy of a fixture after a function has changed its JSON, and gives the path."""

    def edit(name, change):
        content = json.loads((CASES / f"{name}.json").read_text())
        change(content)
        path = tmp_path / "edited.json"
        path.write_text(json.dumps(content))
        return path

    return edit

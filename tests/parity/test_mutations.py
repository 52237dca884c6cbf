"""The mutation test takes minutes, so this only checks that its patterns match today's source."""

import re

import pytest

from r_reference.mutate import MUTATIONS, ROOT


@pytest.mark.parametrize("name", MUTATIONS)
def test_mutation_pattern_occurs_in_the_solvers(name):
    paths = set((ROOT / "pyrlm").rglob("*.py")) - set((ROOT / "pyrlm").glob("parity/*.py"))
    assert any(re.search(MUTATIONS[name][0], path.read_text(encoding="utf-8")) for path in paths)

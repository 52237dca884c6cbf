"""Round trips of a model frame through its plain state."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pyrlm.formula import ModelFrame, build_model_frame

ROW_COUNT = 12
X = np.sin(np.arange(ROW_COUNT))
DATA = {
    "y": pd.Series([np.nan, *range(1, ROW_COUNT)], index=list("abcdefghijkl")),
    "x": X,
    "my var": X**2,
    "g": list("uvw") * 4,
    "day": [datetime.date(2024, 1, 1 + 2 * i) for i in range(ROW_COUNT)],
    "time": np.datetime64("2024-01-01T06:00") + np.arange(ROW_COUNT) * np.timedelta64(7, "h"),
    "M": np.column_stack([X**3, X**4]),
}


def assert_plain(state):
    if type(state) is dict:
        assert_plain([*state, *state.values()])
    elif type(state) in (list, tuple):
        for element in state:
            assert_plain(element)
    else:
        assert isinstance(state, str | int | float | np.ndarray | pd.Index | None)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x * g", {"contrasts": {"g": "sum"}, "weights": "1 + x^2", "na_action": "exclude"}),
        ("y ~ ordered(g) + cut(x, 2) + relevel(g, 'v') + as.numeric(factor(g))", {}),
        ("log(y) ~ poly(x, 3) + scale(M) + I(x - mean(x)) + I(x > quantile(x, 0.3))", {}),
        ("y ~ bs(x, df = 5) + ns(`my var`, knots = at) + sin(pi * x)", {"subset": "-2"}),
        ("y ~ day + time + offset(x)", {}),
        ("y ~ g + .^2 - x", {}),
        ("y ~ 0 + I(x * 0.12345678901234568)", {}),
    ],
)
def test_restored_frame_equals_original_and_predicts(formula, options):
    frame = build_model_frame(formula, DATA | ({"at": 0.4} if "= at" in formula else {}), **options)
    state = frame.to_state()
    assert_plain(state)
    restored = ModelFrame.from_state(pickle.loads(pickle.dumps(state)))

    for field in (
        "x",
        "y",
        "offset",
        "weights",
        "index",
        "row_indices",
        "data_index",
        "omitted_count",
    ):
        assert_array_equal(getattr(restored, field), getattr(frame, field))
    assert (restored.padding is None) == (frame.padding is None)
    pd.testing.assert_frame_equal(restored.to_pandas(), frame.to_pandas())
    for field in ("formula", "column_names", "term_labels", "predictors", "levels"):
        assert getattr(restored.design, field) == getattr(frame.design, field)
    # Three rows would give other knots, centers and levels if the state were lost.
    x, offset, _ = restored.design.build_matrix(
        {name: DATA[name][-3:] for name in DATA if name != "y"}
    )
    assert_array_equal(x, frame.x[-3:])
    assert_array_equal(offset, None if frame.offset is None else frame.offset[-3:])

"""Wrong answers whose fields are consistent with each other fail, and their cause is named."""

import dataclasses
import itertools
from pathlib import Path

import numpy as np
import pytest

import pyrlm
from pyrlm.estimators import lmrob, mm_starts
from pyrlm.inference import lmrob_covariance
from pyrlm.parity import assert_matches_case, assert_matches_cases, load
from pyrlm.parity.comparison import compare_case
from pyrlm.parity.lmrob_checks import check_result
from pyrlm.parity.lmrob_rules import EXCLUSIONS
from pyrlm.parity.r_functions import replay_case
from pyrlm.results import lmrob_model

pytestmark = pytest.mark.filterwarnings("ignore")

FIXTURES = Path(__file__).parents[2] / "fixtures"
STACKLOSS = FIXTURES / "cases-lmrob/default/stackloss.json"


def load_cases(*patterns):
    cases = [load(path) for pattern in patterns for path in sorted(FIXTURES.glob(pattern))]
    assert cases
    return cases


def compare_default(case, default):
    return compare_case(case, lambda **given: replay_case(case, **given) if given else {**default})


def replace_r_result(case, result, **changes):
    result = {field: value for field, value in result.items() if field != "r_differences"}
    return dataclasses.replace(case, result=result, **changes)


def make_exact_result(case, coefficients):
    fitted_values = case.x @ coefficients
    fields = {"coefficients": coefficients, "s": 0.0, "std_errors": 0 * coefficients}
    return (
        case.result | fields | {"fitted_values": fitted_values, "residuals": case.y - fitted_values}
    )


@pytest.mark.parametrize("name", ["default/stackloss", "exact-fits/most_on_line"])
def test_older_robustbase_does_not_excuse_a_wrong_exact_fit(name):
    (case,) = load_cases(f"cases-lmrob/{name}.json")
    wrong = make_exact_result(case, 100 * case.result["coefficients"] + 1000)
    comparison = compare_case(replace_r_result(case, wrong, versions={"robustbase": "0.95-0"}))
    assert comparison.status == "differs"
    assert "half the residuals are 0: True from the equations, False from R" in comparison.notes


def test_older_robustbase_compares_the_coefficients_of_two_exact_fits():
    (case,) = load_cases("cases-lmrob/exact-fits/most_on_line.json")
    result = make_exact_result(case, case.result["coefficients"]) | {"k_iter": 99}
    comparison = compare_case(replace_r_result(case, result, versions={"robustbase": "0.95-0"}))
    assert comparison.status == "older robustbase"
    assert "coefficients" in comparison.differences


@pytest.mark.parametrize("pattern", ["case-weights/*counts-2-*", "singular-subsets/*"])
@pytest.mark.parametrize(("factor", "shift"), [(1.3, 0), (0.75, 0), (1.0001, 0), (1, 0.1)])
def test_mm_from_a_wrong_s_start_fails(monkeypatch, pattern, factor, shift):
    (case,) = load_cases(f"cases/{pattern}")
    convert = mm_starts._convert_s_fit

    def convert_wrongly(backend, equation, *estimate):
        start = convert(backend, equation, *estimate)
        coefficients = start.coefficients + shift * start.scale * np.eye(backend.p)[0]
        scale = mm_starts.solve_start_scale(backend, equation, coefficients, start.scale)
        return mm_starts.Start(coefficients=coefficients, scale=factor * scale)

    monkeypatch.setattr(mm_starts, "_convert_s_fit", convert_wrongly)
    comparison = compare_case(case)
    assert comparison.status == "differs"
    assert comparison.notes[0].startswith("s: ")


def test_false_exact_fit_does_not_excuse_a_higher_local_minimum():
    rng = np.random.default_rng(1)
    x, y = np.column_stack([np.ones(100), rng.normal(size=100)]), rng.normal(size=100)
    x[1:21, 1] = 10 + x[1:21, 1] / 5
    y += np.where(x[:, 1] > 5, -20, 1 + 2 * x[:, 1])
    y[0] = 1e12
    case = dataclasses.replace(load(STACKLOSS), x=x, y=y, model=None)
    case = replace_r_result(case, replay_case(case, strict_r=True))
    assert compare_case(case).status == "R is wrong"
    default = replay_case(case)
    results = (replay_case(case, n_resample=1, best_r_s=1, seed=seed) for seed in range(99))
    wrong = next(each for each in results if each["converged"] and each["coefficients"][1] < 0)
    comparison = compare_default(case, wrong | {"r_differences": default["r_differences"]})
    assert comparison.status == "differs"
    assert [note.partition(":")[0] for note in comparison.notes] == [
        "no subset has a smaller S scale"
    ]


@pytest.mark.parametrize(
    ("module", "name", "corrupt", "field"),
    [
        (lmrob, "solve_adaptive_scale", lambda scale: 3 * scale, "s"),
        (lmrob, "solve_adaptive_scale", lambda scale: 1.01 * scale, "s"),
        (lmrob_model, "compute_r_squared", lambda value: value - 0.01, "r_squared"),
        (lmrob_covariance, "_compute_weighted_covariance",
         lambda covariance: covariance._replace(scale=1.01 * covariance.scale), "std_errors"),
    ],
)  # fmt: skip
def test_fault_in_the_solver_of_a_corrected_ks2014_fit_fails(
    monkeypatch, module, name, corrupt, field
):
    original = getattr(module, name)
    cases = load_cases("cases-lmrob/*/n100p2-y-*KS2014.json")
    assert len({compare_case(case).r_differences for case in cases}) == 2
    monkeypatch.setattr(module, name, lambda *arguments: corrupt(original(*arguments)))
    for case in cases:
        notes = compare_case(case).notes
        assert any(note.startswith(field) and "the equations" in note for note in notes), notes


def test_results_of_r_satisfy_the_equations():
    directories = ("settings", "tuning", "controls", "weights", "aliased")
    for case in load_cases(*(f"cases-lmrob/{name}/*" for name in directories)):
        with np.errstate(all="ignore"):
            notes = [
                note for each in check_result(case, case.result) for note in each.compare().notes
            ]
        assert not notes, case.name


@pytest.mark.parametrize("seed", range(2, 10))
def test_wrong_lmrob_seed_is_named(seed):
    case = load(STACKLOSS)
    with pytest.raises(AssertionError, match="seed: R's subsets"):
        assert_matches_case(pyrlm.lmrob(case.x, case.y, seed=seed), case)


def test_equal_minima_does_not_excuse_another_path_to_the_same_minimum():
    case = load(STACKLOSS)
    result = replay_case(case, seed=2) | {"next_uniform": case.result["next_uniform"]}
    assert compare_default(case, result).status == "differs"


def test_every_lmrob_exclusion_is_reached():
    """Which fixtures have ties depends on the processor, so other seeds and roundoff add some."""
    cases = load_cases("cases-lmrob/unstable/*", "cases-lmrob/exact-fits/*")
    old_cases = [dataclasses.replace(case, versions={"robustbase": "0.95-0"}) for case in cases]

    def vary_cases():
        for seed, case in itertools.product(range(50), load_cases("cases-lmrob/unstable/pairs?.*")):
            reseeded = dataclasses.replace(case, seed=seed)
            yield replace_r_result(
                reseeded, replay_case(reseeded, y=case.y * (1 + 2**-52), strict_r=True)
            )

    pending = set(EXCLUSIONS)
    for case in itertools.chain(cases, old_cases, vary_cases()):
        pending.discard(compare_case(case).status)
        if not pending:
            break
    assert not pending


def test_seed_vector_is_paired_and_a_wrong_one_is_named():
    case = load(STACKLOSS)
    with assert_matches_cases(STACKLOSS):
        pyrlm.lmrob(case.x, case.y, seed=pyrlm.RRandom(1).random_seed)
    with pytest.raises(AssertionError, match="Python has seed=5"), assert_matches_cases(STACKLOSS):
        pyrlm.lmrob(case.x, case.y, seed=pyrlm.RRandom(5).random_seed)


def test_omitted_and_added_offsets_are_named():
    data, case = pyrlm.datasets.load("stackloss"), load(STACKLOSS)
    formula = "stack.loss ~ Air.Flow + Water.Temp + Acid.Conc."
    with pytest.raises(AssertionError, match="offset: Python's model has an offset"):
        assert_matches_case(pyrlm.lmrob(f"{formula} + offset(sqrt(Air.Flow))", data), case)
    call = f"lmrob({formula} + offset(sqrt(Air.Flow)), stackloss)"
    case = dataclasses.replace(case, call=call, y=case.y - np.sqrt(case.x[:, 1]))
    with pytest.raises(AssertionError, match="offset: R's model has an offset"):
        assert_matches_case(pyrlm.lmrob(formula, data), case)

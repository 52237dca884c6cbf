"""`RRandom` reproduces R's random stream."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrlm

SAMPLE_ARGUMENTS = {
    "all": (8, None),
    "few": (100, 5),
    "two_pieces": (70_000, 3),
    "hashed": (2 * 10**7, 3),
}


def test_random_stream_matches_r(stream_reference):
    for seed, expected in stream_reference["runs"].items():
        rng = pyrlm.RRandom(int(seed))
        assert_array_equal(rng.runif(3), expected["unit"])
        assert_allclose(rng.runif(2, -30, -20), expected["wide"], rtol=1e-15)
        assert_allclose(rng.rnorm(700, 1, 2)[-4:], expected["normal"], rtol=1e-14)
        assert_array_equal(rng.runif(1, 2, 2) + rng.rnorm(1, 3, 0), expected["constant"])
        for name, (n, size) in SAMPLE_ARGUMENTS.items():
            assert_array_equal(rng.sample(n, size) + 1, expected[name])
        assert_array_equal(rng.sample(5, 9, replace=True) + 1, expected["again"])
        assert_array_equal(rng.random_seed[[0, 1, 2, -1]], expected["state"])


def test_state_survives_export_pickling_and_copy():
    rng = pyrlm.RRandom(3)
    rng.rnorm(400)
    copies = [pyrlm.RRandom.from_random_seed(rng.random_seed), pickle.loads(pickle.dumps(rng))]
    copies.append(copy.copy(rng))
    expected = rng.runif(5)
    for rng_copy in copies:
        assert_array_equal(rng_copy.runif(5), expected)


def test_fits_consume_same_number_of_uniforms_as_r():
    data, rng, expected_rng = pyrlm.datasets.load("stackloss"), pyrlm.RRandom(1), pyrlm.RRandom(1)
    pyrlm.rlm(
        "stack.loss ~ Air.Flow", data, method="MM", seed=rng
    )  # enumerates all subsets, so draws nothing
    fit = pyrlm.rlm("stack.loss ~ .", data, method="MM", seed=rng)
    expected_rng.runif(2000 * 4)
    assert_array_equal(rng.random_seed, expected_rng.random_seed)
    assert fit.s == pyrlm.rlm("stack.loss ~ .", data, method="MM").s


@pytest.mark.parametrize(
    "call",
    [
        lambda: pyrlm.RRandom(2**31),
        lambda: pyrlm.RRandom(1.5),
        lambda: pyrlm.RRandom(1).sample(3, 4),
        lambda: pyrlm.RRandom(1).runif(1, 2, 1),
        lambda: pyrlm.RRandom(1).rnorm(1, sd=-1),
        lambda: pyrlm.RRandom.from_random_seed(np.arange(626)),
    ],
)
def test_invalid_arguments_raise(call):
    with pytest.raises(ValueError, match=r"must|needs|expected"):
        call()

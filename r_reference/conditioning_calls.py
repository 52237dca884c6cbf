"""Random calls that test where the normal equations are unsafe. Draw i is the same in every run."""

import numpy as np

from r_reference.random_calls import make_r_case


def draw_conditioning_call(index):
    """Return x, y and options: a condition number from 1 to 1e8, and rows of high leverage."""
    rng = np.random.default_rng([2026, index])
    n, p = int(rng.integers(60, 400)), int(rng.integers(2, 9))
    rotation, _ = np.linalg.qr(rng.normal(size=(p, p)))
    orthogonal = rng.normal(size=(n, p))
    y = orthogonal @ rng.normal(0, 3, p) + rng.standard_t(3, n)
    if rng.random() < 0.6:  # these rows dominate XᵀX, and then lose their weight
        rows = rng.choice(n, int(rng.integers(1, 4)), replace=False)
        orthogonal[rows, -1] = 10 ** rng.uniform(1, 5) * rng.choice([-1, 1], len(rows))
        y[rows] = rng.normal(0, 100, len(rows))
    x = orthogonal * np.geomspace(1, 10 ** -rng.uniform(0, 8), p) @ rotation
    options = [
        {},
        {"scale_est": "Huber"},
        {"psi": "psi.hampel", "init": "lts"},
        {"psi": "psi.bisquare"},
        {"method": "MM"},
    ][index % 5]
    return x, y, options


def make_conditioning_case(index):
    x, y, options = draw_conditioning_call(index)
    return make_r_case("rlm", x, y, name=f"make_conditioning_case({index})", **options)

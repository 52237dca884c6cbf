"""The S and τ objectives, computed from their definitions without pyrlm."""

import numpy as np
from scipy.optimize import brentq


def compute_rho(u, c, psi="bisquare"):
    """Return the bisquare or optimal loss, normalized to a maximum of 1."""
    t = np.minimum(np.abs(u), 3 * c) / c
    if psi == "bisquare":
        return 1 - (1 - np.minimum(t, 1) ** 2) ** 3
    polynomial = 1.792 - 0.972 * t**2 + 0.432 * t**4 - 0.052 * t**6 + 0.002 * t**8
    return np.where(t <= 2, t * t / 2, polynomial) / 3.25


def compute_m_scale(residuals, c0=1.547, b=0.5, psi="bisquare"):
    """Solve ``mean(rho(residuals / s)) = b`` for s."""
    median = np.median(np.abs(residuals))
    return median * brentq(
        lambda s: compute_rho(residuals / median / s, c0, psi).mean() - b, 1e-3, 1e3, xtol=1e-15
    )


def compute_tau_objective(residuals, c0=1.547, c2=6.081, psi="bisquare"):
    s = compute_m_scale(residuals, c0, psi=psi)
    return s * s * compute_rho(residuals / s, c2, psi).mean()

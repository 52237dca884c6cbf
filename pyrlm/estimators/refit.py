"""The MM estimate that starts from a finished S or τ fit, on which that fit's intervals rest."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pyrlm.backends.dispatch import update_residuals
from pyrlm.estimators.base import EstimatorResult, IrlsEstimator, Problem
from pyrlm.losses import BISQUARE, Loss
from pyrlm.solvers.convergence import FITTED_CHANGE
from pyrlm.solvers.irls import IrlsOptions
from pyrlm.solvers.scale import MScale, solve_m_scale

_EQUATION = MScale(family=BISQUARE, c=1.547, target_mean_loss=0.5, subtracts_p=True)
_IRLS = IrlsOptions(
    loss=Loss(family=BISQUARE, c=4.685), criterion=FITTED_CHANGE, maxit=1000, acc=1e-10
)


@dataclass(frozen=True, kw_only=True)
class RefitEstimator(IrlsEstimator):
    """Its response is the first fit's residuals over their scale, so it starts from 0 and 1."""

    name: ClassVar[str] = "refit"
    follows_mass: ClassVar[bool] = False

    irls: IrlsOptions = _IRLS

    def fit(self, problem: Problem) -> EstimatorResult:
        backend, start = problem.backend, np.zeros(problem.backend.p)
        update_residuals(backend, start)
        scale = solve_m_scale(backend, _EQUATION, start, 1 / backend.column_scales[-1])
        return EstimatorResult(irls=self._iterate(problem, start, scale, start))

"""analysis.R in Python. Check it with: pyrlm verify cases --script port.py"""

from pathlib import Path

import pandas as pd

import pyrlm


def read_visits(path):
    visits = pd.read_csv(path, na_values=["-99"])
    visits = visits[visits["age"] >= 18].copy()
    visits["date"] = pd.to_datetime(visits["date"])
    visits["arm"] = pd.Categorical(visits["arm"], ["placebo", "low", "high"])
    visits["age_z"] = (visits["age"] - visits["age"].mean()) / visits["age"].std()
    return visits.sort_values("patient")


def run_analysis(visits):
    main = pyrlm.rlm("pressure ~ arm + age_z + weight_kg", visits, weights="readings")
    trend = pyrlm.rlm("pressure ~ date + log(marker)", visits, psi="bisquare", maxit=50)
    clinics = pyrlm.rlm_many("pressure ~ age", visits, by="clinic", maxit=50)

    rng = pyrlm.RRandom(42)
    resistant = pyrlm.lqs("pressure ~ age + weight_kg + marker", visits, seed=rng)
    efficient = pyrlm.rlm("pressure ~ age + weight_kg + marker", visits, method="MM", seed=rng)
    return main, trend, clinics, resistant, efficient


if __name__ == "__main__":
    main, *_ = run_analysis(read_visits(Path(__file__).with_name("visits.csv")))
    print(main.coefficients)

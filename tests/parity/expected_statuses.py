"""The status that each listed case must have, by feature or by name."""

# Everywhere else a case must agree in full, so that no exclusion can hide a fault.
STATUSES = {
    "exact-fits": {"agrees", "exact fit", "tied subsets"},
    "open-levels": {"exact fit"},
    "lost-columns": {"lost column"},
    "ties": {"agrees", "tied subsets"},
    "roundoff": {"exact fit"},
    "stale-scale": {"exact fit"},
    "false-convergence": {"R is wrong"},
    "iteration-limit": {"R is wrong"},
    "small-level": {"R is wrong"},
    "case-weights": {"R is wrong"},
    "singular-subsets": {"R is wrong"},
    "tiny-units": {"R is wrong"},
    "zero-weights": {"R is wrong"},
}
# Cases of other features, in which the default also departs from R.
INCIDENTAL_DEPARTURES = {
    "hampel/hbk-hampel": ("rejected leverage",),
    "mm/hills-method-MM-c-1.6": ("rejected leverage",),
    "mm/kootenay-method-MM": ("rejected leverage",),
    "mm/stackloss-method-MM-c-1.6": ("rejected leverage",),
    "mm/stars-method-MM": ("rejected leverage",),
    "starts/stars-init-lts-bisquare": ("rejected leverage",),
    "false-convergence/most_on_line": ("false convergence", "zero scale"),
    "false-convergence/most_zero": ("false convergence", "zero scale"),
    "iteration-limit/cpus-bisquare": ("iteration limit", "rejected leverage"),
    "scales/phones-scale.est-proposal-2-k2-0.8": ("iteration limit",),
    "shapes/stackloss-x-x-c-1-3-5-9-15-y-y-c-1-3-5-9-15-bisquare": (
        "iteration limit",
        "zero scale",
    ),
    "shapes/stackloss-x-x-c-1-3-5-9-15-y-y-c-1-3-5-9-15-huber": (
        "false convergence",
        "iteration limit",
        "zero scale",
    ),
    "weights/phones-weights-uneven-n-wt.method-case-scale.est-Huber": ("iteration limit",),
}

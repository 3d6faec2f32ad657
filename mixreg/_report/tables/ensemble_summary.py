"""The summary of an ensemble."""

import pandas as pd

from ..._inference.fitted.ensemble import Ensemble
from .tables import Number, Summary, Table, fixed, significant

_LEGEND = (
    "Held-out figures come from fits that had not seen the rows; the members were then refitted "
    "on all. The weights were chosen on the same rows, which flatters those figures slightly."
)


def summarise(ensemble: Ensemble) -> Summary:
    record = ensemble.record
    recipes = ensemble.recipes
    hidden = ensemble.members[0].layout.specification.observation.hides_values
    overview = [
        ("Formula:", recipes.formula),
        ("Gate:", f"~ {recipes.gate.text}"),
        *((f"{option.capitalize()}:", name) for option, name in recipes.columns.items()),
        ("No. Observations:", str(record["nobs"])),
        *(
            [("Rows dropped (missing):", str(record["dropped_rows"]))]
            if record["dropped_rows"]
            else []
        ),
        ("Members:", f"{len(ensemble.members)}, with {len(ensemble.components)} components"),
        ("Cross-validation:", f"{record['repeats']} x {record['folds']} folds"),
        (
            "Held-out log density:",
            f"{record['cv_logpdf']:.3f} per row (std err {record['cv_logpdf_error']:.3f})",
        ),
        *(
            [("Held-out RMSE:", ", ".join(map(significant, record["cv_rmse"])))]
            if not hidden
            else []
        ),
    ]
    sizes = [["Family", "Kind", "K", "Held-out log density", "Members", "Weight"]] + [
        [
            row.family,
            row.kind,
            Number(row.k_components),
            fixed(row.cv_logpdf),
            Number(row.members),
            fixed(row.weight),
        ]
        for row in pd.DataFrame(record["sizes"]).itertuples()
    ]
    calibration = [
        [
            "Calibration: level of the central interval",
            *(fixed(level, 2) for level in record["levels"]),
        ],
        ["Share of held-out responses inside", *(fixed(share, 2) for share in record["coverage"])],
    ]
    tables = [
        Table(overview, "ll", header=False),
        Table(sizes, "llrrrr"),
        Table(calibration, "l" + "r" * len(record["levels"])),
    ]
    return Summary("Ensemble of Mixture Regressions", tables, [_LEGEND, *record["notes"]])

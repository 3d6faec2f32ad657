"""Tables of marginal effects, and of what the components say of outside variables."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ..._inference.latent.relation import Relation
from .fit_summary import cells_of, exponentiated, heads
from .tables import Summary, Table, p_text


def summarise_effects(
    title: str,
    frame: pd.DataFrame,
    alpha: float,
    about: Mapping[str, str],
    notes: Sequence[str],
    *,
    tested: bool = True,
) -> Summary:
    labels = frame.index.to_frame().astype(str)
    rows = [[*(str(label)[:1].upper() + str(label)[1:] for label in labels), *heads(alpha)]]
    rows += [
        [*names, *cells_of(row)] for names, row in zip(labels.values, frame.values, strict=True)
    ]
    if not tested:
        rows = [[*row[:-4], *row[-2:]] for row in rows]
    overview = Table([(f"{key}:", value) for key, value in about.items()], "ll", header=False)
    alignment = ("l" * labels.shape[1]).ljust(len(rows[0]), "r")
    return Summary(title, [overview, Table(rows, alignment, decimals=True)], notes)


def summarise_relation(
    relation: Relation, frame: pd.DataFrame, alpha: float, test: Any, eform: bool
) -> Summary:
    about = {**relation.about, "No. Observations": str(relation.nobs)}
    if test is not None:
        about["Test of no difference"] = (
            f"chi2({test.df_denom}) = {test.statistic:.2f}, {p_text(test.pvalue)}"
        )
    if eform and relation.ratio:
        frame = exponentiated(frame, frame.index)
        about["Coefficients"] = f"{relation.ratio}s"
    notes = [note.text() for note in relation.notes]
    return summarise_effects(
        relation.title, frame, alpha, about, notes, tested=not relation.statistic
    )

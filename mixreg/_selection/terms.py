"""terms="lasso": from formulas with many terms to candidates with a few."""

from collections.abc import Sequence
from dataclasses import replace

from .._families import response_families
from .._fitting.search.settings import SearchSettings
from .._fitting.terms.lasso import GATE, MEAN, Term, TermPool
from .._fitting.terms.term_search import TermSearch
from .._formula.language.syntax import Formulas, Side, Terms
from .._formula.training.designs import Designs
from .._formula.training.training import Training
from .._model.specification import Specification
from .._rows.setup import Setup
from .._support.parallel import WorkerPool


def _side(terms: Terms) -> Side:
    named = [":".join(term) for term in terms if term]
    return Side(" + ".join((["0"] if () not in terms else []) + named) or "1", terms)


def _chosen(
    training: Training,
    formulas: Formulas,
    specification: Specification,
    ks: Sequence[int],
    settings: SearchSettings,
    pool: WorkerPool,
) -> tuple[list[Formulas], int]:
    sides = {MEAN: formulas.mean, GATE: formulas.gate or formulas.mean.with_intercept()}
    # The intercept always stays; or else the first term, which stands in for it.
    staying = {
        side: ((),) if () in terms.terms else terms.terms[:1] for side, terms in sides.items()
    }

    def with_terms(chosen: Sequence[Term]) -> Formulas:
        mean, gate = (
            _side(staying[side] + tuple(terms.terms[t.number] for t in chosen if t.side == side))
            for side, terms in sides.items()
        )
        return replace(formulas, mean=mean, gate=gate)

    base = Setup(
        Designs.of_formulas(training, with_terms(()), 1, response_families([specification])),
        specification,
    )
    if base.specification.composite or base.specification.categorical:
        raise ValueError("terms='lasso' needs one law of numbers. Compare formulas instead.")
    columns = {}
    for side, kept in sides.items():
        for number, term in enumerate(kept.terms):
            if term not in staying[side]:
                design, matrix = training.design(_side((*staying[side], term)))
                if side == GATE:
                    training.check_within_units(design, matrix)
                columns[Term(side, number)] = matrix
    search = TermSearch(TermPool.of(base.sample, base.specification, columns), settings, pool)
    return [with_terms(support) for support in search.run(ks)], search.largest_k


def by_lasso(
    training: Training,
    grid: Sequence[Formulas],
    options: Sequence[Specification],
    ks: Sequence[int],
    settings: SearchSettings,
    pool: WorkerPool,
) -> tuple[list[Formulas], int]:
    """The candidates, chosen under the first options; and the largest K that was worth trying."""
    found = [_chosen(training, formulas, options[0], ks, settings, pool) for formulas in grid]
    return list(dict.fromkeys(each for chosen, _ in found for each in chosen)), max(
        k for _, k in found
    )

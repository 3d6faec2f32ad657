"""How long a collection will take, judged from its sizes before any model is fitted."""

from collections.abc import Sequence

from .._fitting.engine.work import WORK_IN_A_SECOND, PassWork
from .._fitting.search.exploration import expected_work
from .._fitting.search.large import subsample_size
from .._rows.setup import Setup
from .._support.caller import warn
from ..exceptions import SelectionWarning

Plan = tuple[Setup, Sequence[int]]  # a model, and its values of K

_LONG_HOURS = 1.0
_TRACED_SPEED = 15  # of a law that is traced, over the same in NumPy
_LAST_PASSES = 15  # that a fit takes on all rows, after the search


def _hours(plan: Plan, effort: float) -> float:
    """On one core."""
    setup, ks = plan
    family = setup.family
    rows = len(setup.sample)
    searched = subsample_size(setup.specification, effort, rows) or rows
    law_work = 0.0
    if not family.kernels():
        law_work = family.row_work / (_TRACED_SPEED if family.is_traceable else 1)

    def work(k: int, count: int) -> PassWork:
        of_law = count * k * law_work
        return PassWork.of_mixing(family.layout(k), count).plus(of_law, of_law)

    search = expected_work(lambda k: work(k, searched).step, ks, effort)
    finish = _LAST_PASSES * sum(work(k, rows).step for k in ks)
    return (search + finish) / WORK_IN_A_SECOND / 3600


def warn_if_long(plans: Sequence[Plan], effort: float, threads: int) -> None:
    """With each way to shorten it that applies."""
    hours = sum(_hours(plan, effort) for plan in plans) / threads
    if hours < _LONG_HOURS:
        return
    largest = max(ks[-1] for _, ks in plans)
    slow = {setup.family.heading for setup, _ in plans if not setup.family.kernels()}
    ways = {
        f"compare fewer than {len(plans)} sets of formulas and options": len(plans) > 1,
        f"stop k_components under {largest}": largest > 1,
        f"lower effort from {effort:g}": True,
        "use fewer terms": True,
        f"try a quicker law before the {min(slow, default='')}": bool(slow),
        "pass n_jobs=-1": threads == 1,
    }
    warn(
        SelectionWarning,
        f"This selection may take up to {hours:,.1f} hours, by a rough estimate. To "
        f"shorten it: {'; '.join(way for way, applies in ways.items() if applies)}. Ctrl-C keeps "
        "the models that are fitted by then.",
    )

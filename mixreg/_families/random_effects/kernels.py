"""What random effects add to the plain Gaussian kernels, from a few sums over each group.

With r the residuals, a group has the sums A = Z'Z and B = Z'[X r]. With M = I + L'AL and
G = L M^-1 L', its precision is P / sigma2 for P = I - Z G Z'. Then W = Z'PZ = A - AGA, and
C = Z'P[X r] = B - AGB, whose last column is called u. Each small matrix holds a value per lane.
"""

from ..._kernels.compiling import Kernel, helper, inlined
from ..._kernels.lanes import Lanes, load, log, repeat, store, total
from ..._likelihood.buffers import MOMENTS, PRODUCTS, SCORES, Workspace
from .. import gaussian
from ..gaussian import PRECISION, residual_of

# The matrices in work.row_features, behind the plain kernels' features. N, H and F are M^-1, WL
# and L'WL; V is L'C. Each has m rows, and room for the wider of m and d + 1 columns.
_L, _LT, _A, _B, _N, _G, _GB, _W, _C, _H, _F, _V, _SPARE, _MATRICES = range(14)

_RIDGE = 0.1  # keeps the metric of L positive where L is zero

_plain_log_density, _plain_accumulate, _plain_information = (
    helper(kernel.function)
    for kernel in (gaussian.log_density, gaussian.accumulate, gaussian.information)
)


def feature_count(d: int, m: int) -> int:
    return d + 2 + _MATRICES * m * max(m, d + 1)


@inlined
def _place(work: Workspace, matrix: int, i: int, j: int) -> int:
    d = work.shape.d
    m = work.shape.m
    return d + 2 + (matrix * m + i) * max(m, d + 1) + j


@inlined
def _get(work: Workspace, matrix: int, i: int, j: int) -> Lanes:
    return load(work.row_features, _place(work, matrix, i, j), 0)


@inlined
def _set(work: Workspace, matrix: int, i: int, j: int, value: Lanes) -> None:
    store(work.row_features, _place(work, matrix, i, j), 0, value)


@helper
def _product(work: Workspace, out: int, left: int, right: int, minuend: int, columns: int) -> None:
    for i in range(work.shape.m):
        for j in range(columns):
            value = repeat(0.0)
            for inner in range(work.shape.m):
                value += _get(work, left, i, inner) * _get(work, right, inner, j)
            _set(work, out, i, j, value if minuend < 0 else _get(work, minuend, i, j) - value)


@inlined
def _multiply(work: Workspace, names: tuple[int, int, int, int], columns: int) -> None:
    """names[0] = names[1] @ names[2]; or, unless names[3] is negative, that matrix less this."""
    _product(
        work,
        names[0],
        names[1],
        names[2],
        names[3],
        columns,
    )


@helper
def _summarise(work: Workspace, k: int, t: int, first_column: int) -> Lanes:
    """Fill A, G, and from `first_column` on B and GB, for tile t. Returns ln det M."""
    rows = work.table.rows
    d = work.shape.d
    m = work.shape.m
    for i in range(m):
        for j in range(m):
            entry = work.theta[k, d + 1 + i * (i + 1) // 2 + j] if j <= i else 0.0
            _set(work, _L, i, j, repeat(entry))
            _set(work, _LT, j, i, repeat(entry))
        for j in range(-m, d + 1):  # the columns of A come first
            value = repeat(0.0)
            for s in range(
                work.table.first_slice[t],
                work.table.first_slice[t + 1] * (j < 0 or j >= first_column),
            ):
                other = (
                    residual_of(work, s, k)
                    if j == d
                    else load(rows, s, j if j >= 0 else d + 1 + m + j)
                )
                value += load(rows, s, rows.shape[1] - 1) * load(rows, s, d + 1 + i) * other
            _set(work, _B if j >= 0 else _A, i, j if j >= 0 else m + j, value)
    _multiply(work, (_SPARE, _A, _L, -1), m)
    _multiply(work, (_N, _LT, _SPARE, -1), m)
    for i in range(m):
        _set(work, _N, i, i, _get(work, _N, i, i) + 1.0)
    log_size = repeat(0.0)
    for pivot in range(m):  # Gauss and Jordan's inversion in place
        log_size += log(_get(work, _N, pivot, pivot))
        inverse = 1.0 / _get(work, _N, pivot, pivot)
        _set(work, _N, pivot, pivot, repeat(1.0))
        for j in range(m):
            _set(work, _N, pivot, j, _get(work, _N, pivot, j) * inverse)
        for i in range(m):
            if i != pivot:
                factor = _get(work, _N, i, pivot)
                _set(work, _N, i, pivot, repeat(0.0))
                for j in range(m):
                    _set(work, _N, i, j, _get(work, _N, i, j) - factor * _get(work, _N, pivot, j))
    _multiply(work, (_SPARE, _N, _LT, -1), m)
    _multiply(work, (_G, _L, _SPARE, -1), m)
    _multiply(work, (_GB, _G, _B, -1), d + 1)
    return log_size


@inlined
def _explained(work: Workspace, a: int, b: int) -> Lanes:
    """What the effects take from the product of two columns of [X r]."""
    value = repeat(0.0)
    for i in range(work.shape.m):
        value += _get(work, _B, i, a) * _get(work, _GB, i, b)
    return value


@Kernel
def log_density(work: Workspace, start: int, stop: int) -> None:
    _plain_log_density(work, start, stop)
    d = work.shape.d
    for k in range(work.shape.k):
        for t in range(start, stop):
            log_size = _summarise(work, k, t, d)
            gain = work.constants[k, PRECISION] * _explained(work, d, d) - log_size
            store(work.shares, k, t - start, load(work.shares, k, t - start) + 0.5 * gain)


@inlined
def _add_curvature(work: Workspace, k: int, i: int, j: int, weight: Lanes, level: int) -> None:
    """The row of L[i, j] in the metric, and from `experts` on, in the exact information."""
    d = work.shape.d
    experts = work.shape.experts
    precision = work.constants[k, PRECISION]
    out = work.sums.curvature[k]
    entry = d + 1 + i * (i + 1) // 2 + j
    u = _get(work, _C, i, d)
    v = _get(work, _V, j, d)
    for c in range(d + 1 if level & PRODUCTS else 0):
        mixed = _get(work, _C, i, c) * v + _get(work, _V, j, c) * u
        out[experts + entry, c] += precision * total(weight * mixed)
    for a in range(i + 1):
        for b in range(a + 1):
            w = _get(work, _W, i, a)
            f = _get(work, _F, j, b)
            h = _get(work, _H, i, b)
            transposed = _get(work, _H, a, j)
            expected = w * f + h * transposed
            other = d + 1 + a * (a + 1) // 2 + b
            out[entry, other] += total(
                weight * (expected + (_RIDGE if other == entry else 0.0) * w)
            )
            if level & PRODUCTS:
                u_a = _get(work, _C, a, d)
                v_b = _get(work, _V, b, d)
                exact = (
                    precision * (v * (v_b * w + u_a * h) + u * (v_b * transposed + u_a * f))
                    - expected
                )
                if b == j:
                    exact += w - precision * u * u_a
                out[experts + entry, other] += total(weight * exact)


@Kernel
def accumulate(work: Workspace, k: int, start: int, stop: int, level: int) -> float:
    count = _plain_accumulate(work, k, start, stop, level)
    d = work.shape.d
    m = work.shape.m
    scores = work.scores
    precision = work.constants[k, PRECISION]
    for t in range(start, stop):
        _summarise(work, k, t, 0)
        unit = t - start
        weight = load(scores, work.shape.experts, t - start)
        for a in range(d + 1):
            for b in range(a + 1 if level & MOMENTS else 0):
                work.sums.moments[k, a, b] -= total(weight * _explained(work, a, b))
            if level & SCORES:
                store(scores, a, unit, load(scores, a, unit) - precision * _explained(work, a, d))
        _multiply(work, (_SPARE, _G, _A, -1), m)
        _multiply(work, (_W, _A, _SPARE, _A), m)
        _multiply(work, (_C, _A, _GB, _B), d + 1)
        _multiply(work, (_H, _W, _L, -1), m)
        _multiply(work, (_F, _LT, _H, -1), m)
        _multiply(work, (_V, _LT, _C, -1), d + 1)
        for i in range(m):
            for j in range(i + 1):
                score = precision * _get(work, _C, i, d) * _get(work, _V, j, d) - _get(
                    work, _H, i, j
                )
                store(scores, d + 1 + i * (i + 1) // 2 + j, unit, score)
                if level & MOMENTS:
                    _add_curvature(work, k, i, j, weight, level)
    return count


@Kernel
def information(work: Workspace, k: int, is_exact: int) -> None:
    _plain_information(work, k, is_exact)
    experts = work.shape.experts
    curvature = work.sums.curvature[k]
    for a in range(work.shape.d + 1, experts):
        for b in range(a + 1):
            work.solver.own_metric[a, b] = curvature[a, b]
            work.solver.own_information[a, b] = curvature[experts + a, b]

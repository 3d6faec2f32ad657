"""A chain along given rows, in plain loops: to read a fit, where the pass serves to find it.

Each row has one matrix that leads to it from the row before. At a series' first row all the rows
of that matrix are equal, so the recursions need not know where series begin.
"""

import math

from ..._kernels.compiling import Kernel
from ..._kernels.records import Cube, Indices, Matrix, Record, Vector


class Path(Record):
    """Rows in the order of time."""

    matrices: Cube  # the distinct ones, from rows to columns
    matrix_of_row: Indices
    evidence: Matrix  # (rows, states): log densities
    predicted: Matrix  # the states' probabilities given the earlier rows
    filtered: Matrix  # and given this row too


@Kernel
def filter_rows(path: Path) -> None:
    count = path.evidence.shape[1]
    for t in range(len(path.evidence)):
        matrix = path.matrices[path.matrix_of_row[t]]
        top = -math.inf
        for k in range(count):
            weight = 0.0
            for j in range(count):
                weight += (path.filtered[t - 1, j] if t else 1.0 / count) * matrix[j, k]
            path.predicted[t, k] = weight
            top = max(top, path.evidence[t, k])
        mass = 0.0
        for k in range(count):
            path.filtered[t, k] = path.predicted[t, k] * math.exp(path.evidence[t, k] - top)
            mass += path.filtered[t, k]
        for k in range(count):
            path.filtered[t, k] /= mass


@Kernel
def smooth_rows(path: Path) -> None:
    """After `filter_rows`: turns path.filtered into the probabilities given all rows."""
    count = path.evidence.shape[1]
    for t in range(len(path.evidence) - 2, -1, -1):
        matrix = path.matrices[path.matrix_of_row[t + 1]]
        for j in range(count):
            factor = 0.0
            for k in range(count):
                factor += matrix[j, k] * path.filtered[t + 1, k] / path.predicted[t + 1, k]
            path.filtered[t, j] *= factor


class States(Record):
    """One state for each row of a path."""

    chosen: Indices
    chances: Vector  # uniform draws, for a simulation


@Kernel
def likeliest_states(path: Path, states: States) -> None:
    """Viterbi's, for matrices of log probabilities. It overwrites `predicted` and `filtered`."""
    count = path.evidence.shape[1]
    best = path.filtered
    origins = path.predicted
    for t in range(len(best)):
        matrix = path.matrices[path.matrix_of_row[t]]
        top = -math.inf
        for k in range(count):
            best[t, k] = -math.inf
            for j in range(count):
                through = (best[t - 1, j] if t else 0.0) + matrix[j, k]
                if through > best[t, k]:
                    best[t, k] = through
                    origins[t, k] = j
            best[t, k] += path.evidence[t, k]
            if best[t, k] > top:
                top = best[t, k]
                states.chosen[t] = k
        for k in range(count):
            best[t, k] -= top
    for t in range(len(best) - 1, 0, -1):
        states.chosen[t - 1] = int(origins[t, states.chosen[t]])


@Kernel
def draw_states(path: Path, states: States) -> None:
    state = 0
    for t in range(len(states.chosen)):
        weights = path.matrices[path.matrix_of_row[t], state]
        left = states.chances[t] - weights[0]
        state = 0
        while left >= 0 and state + 1 < len(weights):
            state += 1
            left -= weights[state]
        states.chosen[t] = state

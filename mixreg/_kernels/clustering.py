"""A few rounds of k-means for many starts at once."""

import numpy as np

from .algebra import clear
from .compiling import Kernel
from .lanes import LANES, if_less, load, repeat, store
from .records import Cube, Indices, Matrix, Record


class Clustering(Record):
    """Several runs of k-means on the same points."""

    points: Cube  # (tiles, coordinates + weight, LANES)
    centres: Cube  # (runs, k, coordinates)
    emphasis: Matrix  # (runs, coordinates): the weights of the squared coordinates
    rounds: Indices  # how many times each run moves its centres
    labels: Cube  # (runs, tiles, LANES)
    totals: Matrix  # (k, coordinates + 1): working space


@Kernel
def cluster(runs: Clustering) -> None:
    """Move each run's centres, then label each point with its nearest one."""
    points = runs.points
    centres = runs.centres
    labels = runs.labels
    totals = runs.totals
    emphasis = runs.emphasis
    rounds = runs.rounds
    starts, count, size = centres.shape
    for b in range(starts):
        for moves_left in range(rounds[b], -1, -1):
            clear(totals)
            for t in range(points.shape[0]):
                label = repeat(0.0)
                nearest = repeat(np.inf)
                for k in range(count):
                    distance = repeat(0.0)
                    for c in range(size):
                        gap = load(points, t, c) - centres[b, k, c]
                        distance += emphasis[b, c] * gap * gap
                    label = if_less(distance, nearest, k, label)
                    nearest = if_less(distance, nearest, distance, nearest)
                store(labels, b, t, label)
                for lane in range(LANES if moves_left else 0):
                    k = int(labels[b, t, lane])
                    weight = points[t, size, lane]
                    totals[k, size] += weight
                    for c in range(size):
                        totals[k, c] += weight * points[t, c, lane]
            for k in range(count):
                for c in range(size if totals[k, size] > 0.0 else 0):
                    centres[b, k, c] = totals[k, c] / totals[k, size]

"""select_model beside R's flexmix and MEteorits: time and log-likelihood, one thread each.

A peer that R does not have is left out.
"""

import io
import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import HERE, parser, show, timed

from mixreg import MixtureDensity, datasets, select_model

SHORT_SWEEPS = {
    "ethanol": ("NOx", "E"),
    "mcycle": ("accel", "times"),
    "faithful": ("waiting", "eruptions"),
    "geyser": ("waiting", "duration"),
    "tonedata": ("tuned", "stretchratio"),
    "engel": ("foodexp", "income"),
}
_NO_SUCH_PACKAGE = 3


def in_r(peer: str, data: pd.DataFrame, largest: int) -> pd.DataFrame | None:
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "data.csv"), index=False)
        command = ["Rscript", str(HERE / "peers.R"), peer, str(path), str(largest)]
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=one_thread)
    if done.returncode == _NO_SUCH_PACKAGE:
        return None
    done.check_returncode()
    return pd.read_csv(io.StringIO(done.stdout))


def compare(
    data: pd.DataFrame, largest: int, peers: list[str], **options: Any
) -> tuple[pd.DataFrame, dict[str, float]]:
    """The llf by K without the prior and of each peer's sound fits; the default call's times."""
    ks = range(1, largest + 1)
    seeds = range(5 if largest > 2 else 1)
    sweep = partial(select_model, "y ~ x", data, k_components=ks, **options)
    plain = sweep(prior=None)  # by maximum likelihood, as the peers fit
    calls = [timed(sweep, seed=seed) for seed in seeds]
    table = plain.table[["k_components", "status", "llf"]]
    ours = float(np.median([seconds for seconds, _ in calls]))
    times = {"mixreg s": ours}
    for peer in peers:
        if (found := in_r(peer, data, largest)) is not None:
            table[peer] = found["llf"].where(found["sound"] == 1)
            theirs = found["seconds"][0]
            times |= {f"{peer} s": theirs, f"{peer} / mixreg": theirs / ours}
    return table, times


def repeated_measures(subjects: int) -> pd.DataFrame:
    means = [[0, 1, 0.5], [1, 0, -1]]
    truth = MixtureDensity.from_params("y ~ x", means, [0.3, 0.2, 0.4], gate="~ 1")
    rng = np.random.default_rng(0)
    rows = {"id": np.repeat(np.arange(subjects), 6), "x": rng.uniform(0, 2, 6 * subjects)}
    return truth.simulate(rows, groups="id", seed=rng)


def main() -> None:
    options = parser(__doc__, ["long", "short", "groups"])
    options.add_argument("--sample", type=Path, help="a CSV of x and y for the long sweep")
    given = options.parse_args()
    if "long" in given.only:
        data = datasets.simulate("curved", 200 if given.quick else 2000)
        data = pd.read_csv(given.sample) if given.sample else data
        for largest in (2,) if given.quick else (5, 10):
            table, times = compare(data, largest, ["flexmix", "meteorits"])
            show(f"K = 1 to {largest}: llf of sound fits", table, 2)
            show(f"K = 1 to {largest}: time", [times])
    if "short" in given.only:
        rows = []
        for name, (y, x) in list(SHORT_SWEEPS.items())[: 1 if given.quick else None]:
            data = datasets.load(name).rename(columns={y: "y", x: "x"})
            table, times = compare(data, 2 if given.quick else 5, ["flexmix"])
            lead = table["llf"] - table.get("flexmix", np.nan)
            rows.append({"data": name, **times, "least lead in llf": lead.min()})
        show("Short sweeps", rows)
    if "groups" in given.only:
        data, largest = repeated_measures(20 if given.quick else 200), 2 if given.quick else 5
        table, _ = compare(data, largest, ["grouped"], gate="~ 1", groups="id")
        show("Repeated measures: llf", table.rename(columns={"grouped": "flexmix"}))


if __name__ == "__main__":
    main()

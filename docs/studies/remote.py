"""Fits to Parquet files on a local cluster of two workers: time, memory and passes."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import pandas as pd
from common import parser, peak_gb, sample, show, three_lines, timed
from distributed import Client

from mixreg import MixtureRegression
from mixreg._likelihood.buffers import HESSIAN, filled
from mixreg._support.facade import unwrap

FILES_OF = 1_000_000  # rows


def write(files: list[Path], rows: int) -> None:
    for number, file in enumerate(files):
        sample(three_lines(), rows, number)[["x", "y"]].to_parquet(file)


def summarised(read: Any, files: list[Path], n_jobs: int) -> Any:
    results = MixtureRegression.from_formula("y ~ x", read(files), 3).fit(n_jobs=n_jobs)
    results.summary()
    return results


def measured(files: list[Path], limit: str) -> dict[str, Any]:
    """In a fresh process, which is the client. The fit in memory follows, if there is no limit."""
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with Client(n_workers=2, memory_limit=limit, **local) as client:
        summarised(
            lambda own: dd.read_parquet(own).sample(frac=0.05), files[:2], 2
        )  # loads kernels
        seconds, results = timed(summarised, dd.read_parquet, files, 2)
        # The count of passes, and the sums that they carry, are private.
        source = unwrap(results).source
        row = {"rows": results.nobs, "limit": limit, "s": seconds}
        row |= {"passes": 1 + source.setup.rows().passes, "client GB": peak_gb()}
        row["worker GB"] = max(client.run(peak_gb).values())
        row["bytes a part"] = filled(source.engine().workspace().sums, HESSIAN).nbytes
        row["rebuilt pass s"] = timed(results.model.score, results.params * 1.001)[0]
    if limit == "auto":
        row["in memory s"], other = timed(summarised, pd.read_parquet, files, 2)
        row["llf gap"] = results.llf - other.llf
    return row


def main() -> None:
    given = parser(__doc__).parse_args()
    rows, cases = FILES_OF, [(10, "auto"), (10, "1GB"), (50, "1GB")]
    if given.quick:
        rows, cases = 5000, [(2, "auto")]
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.parquet") for number in range(cases[-1][0])]
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
            fresh.submit(write, files, rows).result()  # a child inherits its parent's peak memory
            found = [
                fresh.submit(measured, files[:count], limit).result() for count, limit in cases
            ]
    show("K = 3, with reading and the summary", found)


if __name__ == "__main__":
    main()

"""What the code assumes of Dask's partitions, held to Dask itself."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import fit, repeated_measures, two_lines

from mixreg.exceptions import DataError


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def files(data, count, folder, **options):
    for number, rows in enumerate(np.array_split(np.arange(len(data)), count)):
        data.iloc[rows].reset_index(drop=True).to_parquet(folder / f"{number}.parquet")
    return dd.read_parquet(folder, **options)


def test_groups_that_are_split_over_files_are_refused(tmp_path):
    data = repeated_measures()
    lazy = files(data, 2, tmp_path)
    with pytest.raises(DataError, match="lies in 2 partitions"):
        fit("y ~ x", lazy, groups="id", gate="~ w")
    with pytest.raises(DataError, match="lies in 2 partitions"):
        fit("y ~ x", data, groups="id", gate="~ w").posterior(lazy)


def test_posteriors_by_group_join_with_a_table_of_groups():
    data = repeated_measures(90).groupby("id").sample(4, replace=True, random_state=0)
    data = data.reset_index(drop=True)
    results = fit("y ~ x", data, groups="id", gate="~ 1")
    posteriors = results.posterior(dd.from_pandas(data, npartitions=3), by_group=True)
    people = dd.from_pandas(pd.DataFrame({"age": np.arange(90)}), npartitions=3)
    assert len(people.join(posteriors, how="inner").compute()) == 90


def test_unknown_categories_have_the_same_codes_in_every_partition():
    data = two_lines(600).assign(f=list("abc") * 100 + list("bc") * 150)
    lazy = dd.from_pandas(data, npartitions=2).astype({"f": "category"})
    remote, local = (fit("y ~ f.cat.codes", own, 1) for own in (lazy, lazy.compute()))
    assert remote.llf == pytest.approx(local.llf)


@pytest.mark.parametrize("options", [{}, {"filesystem": "arrow"}])
def test_lazy_results_line_up_with_the_frames_columns(options, tmp_path):
    data = two_lines(400)
    results, lazy = fit("y ~ x", data), files(data, 4, tmp_path, **options)
    data = lazy.compute()
    for method in (results.predict, results.logpdf, lambda rows: results.posterior(rows)[0]):
        np.testing.assert_allclose((lazy.y2 - method(lazy)).compute(), data.y2 - method(data))


def test_booleans_that_dask_made_text():
    data = two_lines().assign(b=lambda d: (d.w > 0).astype(object).mask(d.index == 3))
    with pytest.raises(DataError, match="Dask turns a column of objects into text"):
        fit("y ~ b", data, 1).predict(dd.from_pandas(data, npartitions=2)).compute()

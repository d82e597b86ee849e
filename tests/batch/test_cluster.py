"""What a job asks of its workers, and how much it puts on the scheduler."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import plmetrics as pm
from plmetrics.batch import run, runner

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    pytest.importorskip("distributed")
    with runner.local_cluster(1) as cluster, cluster.get_client() as client:
        yield client


@pytest.fixture
def rows(tmp_path):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"y": rng.integers(0, 2, 600), "s": rng.random(600).round(2)})
    for i, part in enumerate(rows.iter_slices(50)):
        part.write_parquet(tmp_path / f"{i}.parquet")
    return rows


@pytest.mark.parametrize("package", [pm, pl])
def test_a_worker_with_another_release_is_refused(client, rows, tmp_path, package):
    name, own = package.__name__, package.__version__

    def install(version):
        client.run(lambda: setattr(__import__(name), "__version__", version))

    def later(line):
        if line.startswith("Read 0"):
            install("0.0.1")

    try:
        for progress, who in ((later, "joined during the run"), (None, "worker at tcp://127.0.0.1")):
            with pytest.raises(ValueError, match=f"{who}.*{name} is 0.0.1 there and {own} here"):
                pm.evaluate_files(tmp_path, "binary", "y", "s", client=client, progress=progress)
    finally:
        install(own)


def test_small_files_share_the_tasks_of_each_range(client, rows, tmp_path, monkeypatch):
    submit, names = client.submit, []

    def counted(*arguments, key, **options):
        names.append(key.partition("-")[0])
        return submit(*arguments, key=key, **options)

    monkeypatch.setattr(run, "BUNDLE_FILES", 5)
    monkeypatch.setattr(client, "submit", counted)
    found = pm.evaluate_files(tmp_path, "binary", "y", "s", metrics=["roc_auc"], client=client).table
    assert found.select("n", "roc_auc").row(0) == (600, pytest.approx(sk.roc_auc_score(*rows), rel=1e-12))
    assert names.count("_cut") == 3 * names.count("_assemble") > 0

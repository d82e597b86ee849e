"""How the time grows with the number of metrics and of models. Linear cost takes at most ten times as long."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

import plmetrics as pm
from benchmarks.harness import best_time, make_log, print_table
from plmetrics.core.reuse import forget

USUAL = 10
Case = Callable[[int], object]


def cases(rows: int) -> Iterator[tuple[str, Case]]:
    rng = np.random.default_rng(0)
    log = make_log(rows)
    log = log.with_columns(pl.Series(f"s{i}", log["s"] * rng.uniform(0.8, 1, rows)) for i in range(10 * USUAL))

    def shares(count: int) -> list[float]:
        return [(i + 1) / (count + 1) for i in range(count)]

    def varied(name: str, option: str, count: int) -> list[pm.Metric]:
        return [pm.metric(name, alias=f"m{i}", **{option: share}) for i, share in enumerate(shares(count))]

    def models(count: int) -> dict[str, str]:
        return {f"m{i}": f"s{i}" for i in range(count)}

    yield (
        "count metrics, each at its own threshold",
        lambda n: log.eval.binary("y", "s", by="g", metrics=varied("f1", "threshold", n)),
    )
    yield "rank metrics", lambda n: log.eval.binary("y", "s", by="g", metrics=varied("recall_at_fpr", "fpr", n))
    yield (
        "regression metrics",
        lambda n: log.eval.regression("t", "s", by="g", metrics=varied("pinball", "quantile", n)),
    )
    yield (
        "metrics, each with its own weight",
        lambda n: log.eval.binary(
            "y", "s", by="g", metrics=[pm.metric("recall", alias=name, weight=w) for name, w in models(n).items()]
        ),
    )
    yield (
        "expressions in `group_by`",
        lambda n: log.lazy().group_by("g").agg(pm.mae("t", s).alias(name) for name, s in models(n).items()).collect(),
    )
    yield "models in `eval.binary`", lambda n: log.eval.binary("y", models(n), by="g")
    yield (
        "models that are expressions",
        lambda n: log.eval.binary("y", {name: 1 - pl.col(s) for name, s in models(n).items()}, by="g"),
    )
    yield "models in `eval.regression`", lambda n: log.eval.regression("t", models(n), by="g")
    yield "models in `eval.compare`", lambda n: log.eval.compare("y", "s", models(n), metrics="brier")


def measure(name: str, case: Case) -> list[object]:
    """Each time includes building the plan."""
    case(2)
    usual, larger = (best_time(lambda n=n: (forget(), case(n)), repeats=3, budget=0.7) for n in (USUAL, 10 * USUAL))
    return [name, usual, larger, larger / usual]


def report(rows: int) -> None:
    rows = max(rows // 50, 1000)
    header = [f"{rows:,} rows", str(USUAL), str(10 * USUAL), "ratio"]
    print_table(header, (measure(*case) for case in cases(rows)))

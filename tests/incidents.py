"""A lender's log with quieter weekends, and the incidents that can be planted in its last week."""

import uuid
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from commands import call

import plmetrics as pm

MONDAY = datetime(2026, 1, 5)


def monday(week):
    return MONDAY + timedelta(weeks=week)


def lending(weeks=15, size=6000, seed=0, growth=0.0):
    """The score is calibrated. Weekends have a third of the rows, more of them by app, and more risk."""
    rng = np.random.default_rng(seed)
    days = np.arange(weeks * 7)
    day = days.repeat(rng.poisson(size * np.where(days % 7 < 5, 3, 1) / 17 * (1 + growth) ** (days / 7)))
    n, weekend = len(day), day % 7 >= 5
    score = 1 / (1 + np.exp(1.8 - 0.4 * weekend - 1.3 * rng.normal(size=n)))
    times = np.datetime64(MONDAY, "us") + (np.sort(day + rng.random(n)) * 86_400e6).astype("timedelta64[us]")
    return pl.DataFrame(
        {
            "loan": np.arange(n) + 10_000,
            "customer_id": rng.integers(0, 3 * size, n),
            "ts": times,
            "region": rng.choice(["north", "south", "east", "isles"], n, p=[0.45, 0.32, 0.2, 0.03]),
            "label": (rng.random(n) < score).astype(int),
            "score": score,
            "amount": rng.lognormal(17, 1, n).astype(int),
            "income": pl.Series(rng.lognormal(10, 0.5, n)).set(pl.Series(rng.random(n) < 0.1), None),
            "channel": np.where(rng.random(n) < 0.3 + 0.4 * weekend, "app", rng.choice(["web", "branch"], n)),
            "product": rng.integers(1, 5, n),
            "shop": np.char.add("s", rng.zipf(1.6, n).astype(str)),
            "owner": rng.random(n) < 0.4,
        }
    )


def in_last_week(log, change, seed=1):
    """`change` takes that week's rows, with a uniform number `u` for each."""
    last = pl.col("ts") >= pl.col("ts").max().dt.truncate("1w")
    week = log.filter(last)
    week = change(week.with_columns(u=np.random.default_rng(seed).random(week.height)))
    return pl.concat([log.filter(~last), week.drop("u")], how="vertical_relaxed")


U, SCORE = pl.col("u"), pl.col("score")


def some(name, value, where=U < 0.05):
    return lambda week: week.with_columns(pl.when(where).then(pl.lit(value)).otherwise(name).alias(name))


def odds(factor):
    return lambda week: week.with_columns(label=(factor * SCORE / (1 + (factor - 1) * SCORE) > U).cast(int))


INCIDENTS = {
    "odds double": (odds(2), "observed_expected"),
    "odds halve": (odds(0.5), "observed_expected"),
    "volume falls": (lambda week: week.filter(U < 0.3), "volume has fallen"),
    "loaded twice": (lambda week: pl.concat([week, week.filter(U < 1 / 3)]), "loaded twice"),
    "segment vanishes": (lambda week: week.filter(pl.col("region") != "isles"), "region = isles.*vanished"),
    "mix moves": (some("region", "east", U < 0.3), "stability index of region"),
    "cents to dollars": (lambda week: week.with_columns(pl.col("amount") // 100), "stability index of amount"),
    "new text": (some("channel", "kiosk"), "channel in new levels.*kiosk"),
    "new code": (some("product", 9), "product in new levels"),
    "new in a long tail": (some("shop", "unknown"), "shop in new levels"),
    "nulls": (some("amount", None), "missing share of amount"),
    "more nulls": (some("income", None), "missing share of income"),
    "no scores": (some("score", None, pl.col("ts").dt.weekday() == 3), "missing share of score"),
    "NaN scores": (some("score", float("nan"), pl.col("ts").dt.weekday() == 7), "missing share of score"),
}


def with_ids(log, kind):
    """The column `loan` as text, as UUIDs, shuffled, or not at all."""
    rng = np.random.default_rng(2)
    ids = {
        "text": lambda: "L-" + log["loan"].cast(str),
        "uuid": lambda: pl.Series([str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(log.height)]),
        "shuffled": lambda: log["loan"].shuffle(seed=0),
        "serial": lambda: log["loan"],
    }
    return log.with_columns(loan=ids[kind]()) if kind else log.drop("loan")


def save(folder, log, name="log.parquet"):
    (log.write_csv if name.endswith(".csv") else log.write_parquet)(Path(folder, name))


def init(folder, log, *flags, name="log.parquet"):
    """What it says on the terminal."""
    save(folder, log, name)
    done = call("init", name, *flags, cwd=folder)
    assert done.returncode == 0, done.stderr
    return " ".join(done.stderr.split())


def check(folder, **options):
    return pm.check(Path(folder, "monitor.toml"), **options)

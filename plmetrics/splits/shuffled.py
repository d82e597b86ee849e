"""Splits that ignore time: hold-out, k-fold and leave-one-out."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import Column
from plmetrics.core.errors import WrongValue, naming, opt
from plmetrics.core.plan import raise_if
from plmetrics.core.registry import rowwise
from plmetrics.splits.hashing import hashed, once, unsigned
from plmetrics.splits.inputs import Columns, part, present, together, typed, warn_of

_MAX_SEED = 2**63 - 1
_POSITION = Column(pl.int_range(pl.len(), dtype=pl.Int64), pl.Int64(), "the row number")


@rowwise
def holdout(
    id: Columns | None = None,
    *,
    train: float | None = None,
    validation: float = 0.0,
    test: float | None = None,
    group: Columns | None = None,
    stratify: Columns | None = None,
    seed: int = 0,
) -> pl.Expr:
    """Label each row "train", "validation" or "test", as an Enum.

    With `id` or `group`, a row's part depends only on that value, the shares and the seed. The shares are then
    met on average, and the split streams. With neither, each part is within one row of its share, and with
    `stratify` that holds in each class. Adding rows may then move others. A part that comes out empty gives a
    warning, unless the split streams: `folds` and `cv` then check the parts.

    Parameters
    ----------
    id
        The column, or list of columns, that identifies a row.
    train, validation, test
        Shares that sum to 1. `train` or `test`, if left out, takes the rest. If both are, `test` is 0.2.
    group
        In place of `id`: rows with the same value stay together. The shares then count groups.
    stratify
        A label. Each of its classes is divided by the shares. Not with `group`.
    seed
        Another seed gives an independent split.

    Examples
    --------
    >>> df = pl.DataFrame({"id": range(1000)}).with_columns(pm.holdout("id", validation=0.2, test=0.2))
    >>> df.group_by("holdout").len().sort("holdout").rows()
    [('train', 580), ('validation', 226), ('test', 194)]
    """
    with naming("holdout"):
        _check(id, group, stratify)
        seed = options.whole("seed", seed, 0, _MAX_SEED)
        ends = _ends(train, validation, test)

    def build(id: list[Column], group: list[Column], stratify: list[Column]) -> pl.Expr:
        key = id or group
        draw = hashed("holdout", key or [_POSITION], seed)
        sound = present("holdout", [*key, *stratify])
        if key and not stratify:
            limits = [unsigned(min(int(end * 2**64), 2**64 - 1)) for end in ends]
        else:
            rank, size = draw.rank("ordinal"), pl.len()
            if stratify:
                label = hashed("holdout", stratify, 0)
                before = label.rank("min") - 1
                rank, size = pl.struct(label=label, draw=draw).rank("ordinal") - before, label.rank("max") - before
                sound &= _distinct("holdout", key)
            draw, limits = (rank - 0.5) / size, [pl.lit(float(end)) for end in ends]

        def choose(x: pl.Expr) -> pl.Expr:
            # Test comes first, so that changing the validation share leaves it alone.
            held = pl.when(x < limits[0]).then(part("test")).when(x < limits[1]).then(part("validation"))
            return held.when(x.is_not_null()).then(part("train"))

        parts = once(draw, choose)
        # A split that streams never sees all its rows at once.
        if stratify or not key:
            shares = {"train": 1 - ends[1], "validation": ends[1] - ends[0], "test": ends[0]}
            sound &= warn_of(_empty_part(parts, [name for name, share in shares.items() if share]))
        return pl.when(sound).then(parts)

    return typed("holdout", build, id=id, group=group, stratify=stratify)


@rowwise
def kfold(
    id: Columns | None = None,
    *,
    k: int = 5,
    group: Columns | None = None,
    stratify: Columns | None = None,
    seed: int = 0,
) -> pl.Expr:
    """Label each row with the fold in which it is tested, from 0 to k − 1.

    With `id` or `group`, a row's fold depends only on that value, `k` and the seed, and folds are equal on
    average. With neither, or with `stratify`, sizes differ by at most one row, and adding rows may move others.
    More folds than ids or groups is an error. With only a few to a fold, chance may leave a fold empty,
    which gives a warning.

    Parameters
    ----------
    id, group, stratify, seed
        As for `holdout`. The two splits are independent, even with the same seed.
    k
        The number of folds.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0, 0, 0, 0]}).with_columns(pm.kfold(k=2, stratify="y"))
    >>> df.group_by("kfold").agg(pl.len(), pl.sum("y")).sort("kfold").rows()
    [(0, 3, 1), (1, 3, 1)]
    """
    with naming("kfold"):
        _check(id, group, stratify)
        # No hold-out has this seed, so folds within its training part are unrelated to it.
        seed = options.whole("seed", seed, 0, _MAX_SEED) + 2**63
        k = options.whole("k", k, 2, 2**31)

    def build(id: list[Column], group: list[Column], stratify: list[Column]) -> pl.Expr:
        key = id or group
        draw = hashed("kfold", key or [_POSITION], seed)
        sound = present("kfold", [*key, *stratify])
        unit, cure = "rows", "Use a smaller k."
        if stratify:
            # Dealing on from one class to the next evens out the folds as well as each class.
            draw = pl.struct(label=hashed("kfold", stratify, 0), draw=draw).rank("ordinal") - 1
            sound &= _distinct("kfold", key)
        elif key:
            unit, cure = "groups" if group else "ids", "Use a smaller k, or leave_one_out."
        else:
            draw = draw.rank("ordinal") - 1
        fold = pl.when(sound).then((draw.cast(pl.UInt64) % unsigned(k)).cast(pl.Int64))
        units = together(key).n_unique() if key else pl.len()
        too_few = units.is_between(1, k - 1) & present("kfold", key).all() if key else units.is_between(1, k - 1)
        enough = raise_if(too_few, f"kfold: there are more folds ({k}) than {unit}.", cure)
        if key and not stratify:
            filled = fold.n_unique()
            text = f"kfold: only {{}} of the {k} folds have rows, as each of the {{}} {unit} draws its fold by chance. "
            cure = f"Use leave_one_out, a smaller k or another seed, or deal out a table of the distinct {unit}."
            enough &= warn_of(pl.when(filled < k, units >= k).then(pl.format(text + cure, filled, units)))
        return pl.when(enough).then(fold)

    return typed("kfold", build, id=id, group=group, stratify=stratify)


@rowwise
def leave_one_out(id: Columns | None = None, *, group: Columns | None = None) -> pl.Expr:
    """Give each row, or each group, a fold of its own.

    The fold is the value of `id` or `group` itself, as a struct for several columns, or else the row number.
    Most metrics are undefined on one row, so read the `pooled` column of `eval.across_folds`.

    Examples
    --------
    >>> df = pl.DataFrame({"site": ["a", "b", "a"]})
    >>> [test.collect().height for train, test in pm.folds(df, pm.leave_one_out(group="site"))]
    [2, 1]
    """
    with naming("leave_one_out"):
        _check(id, group, None)

    def build(id: list[Column], group: list[Column]) -> pl.Expr:
        key = id or group
        return pl.when(present("leave_one_out", key)).then(together(key)) if key else _POSITION.expr

    return typed("leave_one_out", build, id=id, group=group)


def _empty_part(parts: pl.Expr, wanted: Sequence[str]) -> pl.Expr:
    """The warning for the parts that have a share and no row, or null. A frame without rows needs none."""
    found = parts.unique().drop_nulls().cast(pl.String).implode()
    absent = pl.lit(list(wanted)).list.set_difference(found).list.sort()
    text = "holdout: there are no {} rows, as the share is too small for so few. Change the shares, or use more rows."
    return pl.when(absent.list.len().is_between(1, len(wanted) - 1)).then(pl.format(text, absent.list.join(" or ")))


def _check(id: object, group: object, stratify: object) -> None:
    if group is not None and id is not None:
        raise WrongValue(f"{opt('group')} alone decides where a row goes.", "Leave the id out.")
    if group is not None and stratify is not None:
        raise WrongValue(
            f"{opt('group')} and {opt('stratify')} cannot be combined, as a group may hold several classes.",
            "Stratify a table with one row and one label for each group, and join the result back on.",
        )


def _ends(train: float | None, validation: float, test: float | None) -> tuple[Fraction, Fraction]:
    """Where the test part and then the validation part end, from 0 to 1."""

    def exact(option: str, value: object) -> Fraction:
        # As decimals, train=0.8 and test=0.2 mean the very same split.
        return Fraction(repr(options.share(option, value)))

    middle = exact("validation", validation)
    if test is not None:
        last = exact("test", test)
    else:
        last = Fraction(1, 5) if train is None else max(1 - exact("train", train) - middle, Fraction(0))
    first = max(1 - middle - last, Fraction(0)) if train is None else exact("train", train)
    shares = f"train={float(first):g}, validation={float(middle):g} and test={float(last):g}"
    if abs(first + middle + last - 1) > 1e-9:
        raise WrongValue(f"the shares must sum to 1, but {shares} sum to {float(first + middle + last):.10g}.")
    if not first or not (middle + last):
        raise WrongValue(f"{shares} leave nothing to {'test' if first else 'train'} on.", "Give that part a share.")
    return last, last + middle


def _distinct(name: str, key: Sequence[Column]) -> pl.Expr:
    """Rows are dealt one by one, so rows with the same id would be parted, in an order that is left to chance."""
    if not key:
        return pl.lit(True)
    repeats = (together(key).n_unique() < pl.len()) & present(name, key).all()
    cure = (
        f"With {opt('stratify')}, pass an id that is unique, or none. To keep rows together, use {opt('group')} "
        "instead."
    )
    return raise_if(repeats, f"{name}: {' with '.join(column.title for column in key)} has a repeated value.", cure)

"""Labels that arrive after their predictions, in a file of their own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.errors import Message, WrongValue, col, opt
from plmetrics.core.labels import Label, is_text
from plmetrics.core.options import one_of
from plmetrics.files.names import label_in, required, spelled
from plmetrics.files.scratch import title

_LABEL, _LISTED = "__late_label", "__late_listed"
_NEARLY_ALL = 0.9
_EXACT_BITS = {pl.Float32: 24, pl.Float64: 53}


@dataclass(frozen=True)
class LateLabels:
    """Where the labels are, and what a row without one means. `task` is that of the table they serve."""

    source: tuple[str, ...]
    on: tuple[str, ...]
    truth: str
    unlabelled: Literal["negative", "missing"] | None = None
    task: str = "binary"
    pos_label: Label | None = None
    apart: bool = False
    """Whether the log has predictions under the name of the truth, which the labels must then not replace."""

    def __post_init__(self) -> None:
        if self.unlabelled is not None:
            one_of("unlabelled", self.unlabelled, ("negative", "missing"))
        if not self.on:
            raise WrongValue(
                "A label file needs the id column that it shares with the log.", f"Pass {opt('on', 'id')}."
            )
        if self.unlabelled == "negative" and self.task != "binary":
            raise no_negatives(self.task)

    @property
    def column(self) -> str:
        """Where the joined rows have their truth."""
        return f"{self.truth} (labels)" if self.apart else self.truth

    @property
    def place(self) -> str:
        return ", ".join(map(title, self.source))

    @property
    def unsettled(self) -> bool:
        """Whether nobody has said what a row without a label is, though it may be of a class that is not listed."""
        return self.unlabelled is None and self.task != "regression"

    @property
    def cure(self) -> str:
        unknown = f"{opt('unlabelled', 'missing')} if their outcome is unknown."
        if self.task != "binary":
            return f"Label the other rows, or pass {unknown}"
        return f"Pass {opt('unlabelled', 'negative')} if all other rows are negatives, or {unknown}"

    def positive(self, dtype: pl.DataType) -> Label:
        return True if self.pos_label is None else label_in(dtype, self.pos_label)

    def lopsided(self, rows: pl.LazyFrame) -> list[str]:
        """A note if few of the joined rows have a label, and nearly all of those are of one class.

        Where that is the positive class, the file is likely a list of positives with a few reversals, and is refused.
        """
        truth = named(required(self.column, rows.collect_schema(), self.place))
        counts = rows.group_by(truth.alias("label")).len().collect()
        total, sizes = int(counts["len"].sum()), dict(counts.drop_nulls().iter_rows())
        if not 0 < (labelled := sum(sizes.values())) < total / 2:
            return []
        commonest = max(sizes, key=sizes.__getitem__)
        size, name, positive = sizes[commonest], repr(commonest), self.positive(counts.schema["label"])
        flatters = self.task == "binary" and commonest == positive
        if self.task == "binary" and self.pos_label is not None and not flatters and len(sizes) > 2:
            size, name = labelled - sizes.get(positive, 0), f"not {positive!r}"
        if size < _NEARLY_ALL * labelled:
            return []
        cause = (
            f"With {self.place}, only {labelled:,} of {total:,} rows have a label, and {size:,} of those are of one "
            f"class ({name})"
        )
        if flatters:
            raise WrongValue(f"{cause}, which would make the labelled rows look nearly perfect.", self.cure)
        return [Message(f"{cause}. The rows without one are left out. {self.cure}")]


def no_negatives(task: str) -> WrongValue:
    return WrongValue(f"A {task} table has no negative class.", f"Pass {opt('unlabelled', 'missing')}.")


class LabelTable:
    """The checked ids and labels of a label file, held in memory."""

    def __init__(self, spec: LateLabels, frame: pl.LazyFrame) -> None:
        self.spec, self.notes = spec, []
        known = frame.collect_schema().names()
        self.ids = [f"__late_id{i}" for i in range(len(spec.on))]
        ids = {own: named(required(name, known, spec.place)) for own, name in zip(self.ids, spec.on, strict=True)}
        # A file of nothing but ids lists the positives. With more columns, a missing one is likely a typo.
        bare = len(known) == len(ids) and spec.task == "binary"
        listed = pl.lit(True if spec.pos_label is None else spec.pos_label)
        label = listed if bare else named(required(spec.truth, known, spec.place))
        rows = frame.select(**ids, **{_LABEL: label, _LISTED: pl.lit(True)}).collect()
        self.rows = rows.drop_nulls(self.ids)
        if nameless := rows.height - self.rows.height:
            self.notes.append(f"{spec.place}: {nameless:,} labels have no id, so they match no row.")
        self.classes = self.rows[_LABEL].drop_nulls().unique()
        self._refuse_duplicates()
        self._refuse_one_class()
        self._check_positives()

    def _refuse_duplicates(self) -> None:
        ids = self.rows.select(self.ids)
        if (twice := ids.filter(ids.is_duplicated())).height:
            example = ", ".join(map(repr, twice.row(0)))
            raise WrongValue(
                f"{self.spec.place} has duplicate ids: {', '.join(self.spec.on)} {example} is listed more than once "
                f"({twice.n_unique():,} such in all).",
                "Keep one label for each id.",
            )

    def _refuse_one_class(self) -> None:
        if self.classes.len() == 1 and self.spec.unsettled:
            raise WrongValue(
                f"{self.spec.place} lists one class only ({self.classes[0]!r}), which would make the labelled rows "
                "look perfect.",
                self.spec.cure,
            )

    def _check_positives(self) -> None:
        place, positive = self.spec.place, self.spec.positive(self.rows.schema[_LABEL])
        classes = self.classes.to_list() if self.spec.task == "binary" else []
        if not self.rows[_LABEL].count():
            self.notes.append(f"{place} has no labels.")
        elif classes and positive not in classes:
            if isinstance(positive, str) and (alike := spelled(positive, list(map(str, classes)))):
                raise WrongValue(
                    f"{place} has no label {positive!r}, but it has {alike!r}.", f"Correct {opt('pos_label')}."
                )
            if self.spec.unlabelled == "negative":
                self.notes.append(Message(f"{place} lists no positive label. Check it, and {opt('pos_label')}."))

    def _keys(self, log: pl.LazyFrame, place: str) -> tuple[list[pl.Expr], list[pl.Expr]]:
        """The ids of both sides, in one dtype."""
        schema, left, right = log.collect_schema(), [], []
        for own, name in zip(self.ids, self.spec.on, strict=True):
            column = required(name, schema, place)
            ours, theirs = named(column), pl.col(own)
            kinds = schema[column], self.rows.schema[own]
            self._refuse_rounded(self.rows[own], kinds, name, place)
            if kinds[0] != kinds[1] and all(isinstance(kind, pl.Date | pl.Datetime) for kind in kinds):
                if len({getattr(kind, "time_zone", None) is None for kind in kinds}) > 1:
                    raise WrongValue(
                        f"{col(name)} has a time zone in only one of {place} and {self.spec.place}.",
                        "Write the times alike.",
                    )
                ours, theirs = (_as_instant(key, kind) for key, kind in zip((ours, theirs), kinds, strict=True))
            elif kinds[0] != kinds[1] or isinstance(kinds[0], pl.Categorical):
                common = pl.Int128 if all(kind.is_numeric() for kind in kinds) else pl.String
                ours, theirs = _as_id(ours, kinds[0], common), _as_id(theirs, kinds[1], common)
            left.append(ours)
            right.append(theirs)
        return left, right

    def _refuse_rounded(self, ids: pl.Series, kinds: Sequence[pl.DataType], name: str, place: str) -> None:
        for kind, file in zip(kinds, (place, self.spec.place), strict=True):
            bits = next((bits for dtype, bits in _EXACT_BITS.items() if kind == dtype), None)
            if bits and (ids.cast(pl.Float64, strict=False).abs() > 2.0**bits).any():
                raise WrongValue(
                    f"{file} holds {col(name)} as floats, which round ids this long, so rows could get the "
                    "wrong label.",
                    "Save the ids as integers or text.",
                )

    def joined(self, log: pl.LazyFrame, place: str) -> pl.LazyFrame:
        """The log with its truth column. A label that the log already has stays, unless the file gives another."""
        left, right = self._keys(log, place)
        rows = log.join(
            self.rows.lazy(), left_on=left, right_on=right, how="left", coalesce=False, build_side="force_right"
        )
        schema, dtype, label = log.collect_schema(), self.rows.schema[_LABEL], pl.col(_LABEL)
        column = spelled(self.spec.column, schema)
        if column is not None and schema[column] != pl.Null:
            label, dtype = self._beside_earlier(log, column, place)
        if self.spec.unlabelled == "negative":
            label = label.cast(pl.String) if is_text(dtype) else label
            # A listed id with an empty label is a case still open, not a negative.
            label = pl.when(pl.col(_LISTED).is_null() & label.is_null()).then(self._negative(dtype)).otherwise(label)
        return rows.with_columns(label.alias(column or self.spec.column)).drop(*self.ids, _LABEL, _LISTED)

    def _beside_earlier(self, log: pl.LazyFrame, column: str, place: str) -> tuple[pl.Expr, pl.DataType]:
        earlier, kind = named(column), log.collect_schema()[column]
        late, dtype = pl.col(_LABEL), self.rows.schema[_LABEL]
        if is_text(kind) and not is_text(dtype) and dtype != pl.Null:
            # A column that is still empty reads as text.
            text = earlier.cast(pl.String)
            words = log.select(text).filter(earlier.is_not_null() & earlier.cast(pl.Float64, strict=False).is_null())
            if (word := words.head(1).collect()).height:
                raise WrongValue(
                    f"{col(column)} holds text in {place}, such as {word.item()!r}, but not in {self.spec.place}.",
                    f"Spell the labels alike, or for a file of ids alone, pass {opt('pos_label')}.",
                )
            return pl.coalesce(late, text.cast(pl.Float64).cast(dtype)), dtype
        if is_text(dtype) and not is_text(kind):
            if self.rows.height and not self.rows[_LABEL].count():
                return earlier, kind
            raise WrongValue(
                f"{col(self.spec.truth)} holds text in {self.spec.place}, but {kind} in {place}.",
                "Spell the labels alike.",
            )
        if is_text(kind):
            return pl.coalesce(late.cast(pl.String), earlier.cast(pl.String)), pl.String()
        return pl.coalesce(late, earlier), dtype if dtype == kind else pl.Float64()

    def _negative(self, dtype: pl.DataType) -> pl.Expr:
        given, positive = self.spec.pos_label, self.spec.positive(dtype)
        if is_text(dtype):
            others = [label for label in self.classes if label != positive]
            if given is None and not others:
                return pl.lit("0")
            return pl.lit(others[0] if len(others) == 1 else f"not {positive}")
        return pl.lit(not positive) if dtype == pl.Boolean else pl.lit(int(positive == 0), pl.Int8)

    def unmatched(self, log: pl.LazyFrame, place: str) -> list[str]:
        """A note on the labels whose ids are not in the log, as when two files spell their ids differently."""
        left, right = self._keys(log, place)
        listed = self.rows.select(*(key.alias(own) for key, own in zip(right, self.ids, strict=True)), _LABEL)
        ours = log.select(key.alias(own) for key, own in zip(left, self.ids, strict=True))
        found = ours.join(listed.lazy(), on=self.ids, how="semi").unique().collect()
        if found.height == listed.height:
            return []
        self._refuse_respelled(listed.join(found, on=self.ids, how="anti"), ours, place, any_case=not found.height)
        notes = [f"{self.spec.place}: {listed.height - found.height:,} of {listed.height:,} ids are not in {place}."]
        classes = listed.join(found, on=self.ids, how="semi")[_LABEL].drop_nulls().n_unique()
        if classes == 1 and self.spec.unsettled:
            notes.append(f"{self.spec.place}: the labels that match are all of one class, which flatters the model.")
        return notes

    def _refuse_respelled(self, lost: pl.DataFrame, ours: pl.LazyFrame, place: str, *, any_case: bool) -> None:
        """Refuse ids that miss only by their spelling, as when a spreadsheet has turned 007 into 7."""
        if not any(is_text(lost.schema[own]) for own in self.ids):
            return
        loose = [_loosely(pl.col(own), any_case) for own in self.ids]
        near = ours.join(lost.lazy(), on=loose, coalesce=False, suffix="_late").head(1).collect()
        if near.height:
            here, there = (", ".join(repr(near[own + end][0]) for own in self.ids) for end in ("", "_late"))
            raise WrongValue(
                f"{', '.join(self.spec.on)} is {here} in {place} but {there} in {self.spec.place}, so the label would "
                "be lost.",
                "Spell the ids alike in both files.",
            )


def _loosely(value: pl.Expr, any_case: bool) -> pl.Expr:
    text = value.cast(pl.String).str.strip_chars().str.replace(r"^0*([0-9]+)(\.0)?$", "${1}")
    return text.str.to_lowercase() if any_case else text


def _as_instant(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    unit: Any = getattr(dtype, "time_unit", "ms")
    return value.dt.epoch(unit).cast(pl.Int128) * {"ms": 10**6, "us": 10**3, "ns": 1}[unit]


def _as_id(value: pl.Expr, dtype: pl.DataType, common: type[pl.DataType]) -> pl.Expr:
    if dtype.is_float() or dtype.is_decimal():
        # pandas saves whole ids as floats once one is missing.
        whole = value.cast(pl.Int128, strict=False)
        value = (
            pl.when(whole == value)
            .then(whole.cast(common))
            .otherwise(value.cast(common) if common == pl.String else None)
        )
    return value.cast(common)

"""A rank metric of K classes, as an average of two-class rankings."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import polars as pl

from plmetrics.core.callback import as_lists, weights
from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.limits import require_room
from plmetrics.core.plan import bound, ratio, undefined_as_null
from plmetrics.core.sample import Sample
from plmetrics.core.terms import Inputs
from plmetrics.kernels.classes import Scheme, rankings
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ranking import near_one, steps
from plmetrics.kernels.threads import in_batches
from plmetrics.metrics.base.class_scores import ClassScores, as_matrix
from plmetrics.metrics.base.ranked import RANKING, Ranked, RankFormula, Ranking, read_ranked

MAX_PAIRED_CLASSES = 100
"""One against one sorts every ordered pair of classes."""


@dataclass(frozen=True, eq=False)
class RankedClasses(Ranking):
    """A list with each ranking's `positives` and `negatives`, and the value of each formula on it."""

    position: pl.Expr
    scores: pl.Expr
    scheme: Scheme

    own_keys = (RANKING,)
    sizes = ("positives", "negatives")

    def two_class_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        scores = as_matrix(rows["scores"])
        self._require_room({"rows": rows.height, "pairs of classes": 2 * (scores.shape[-1] - 1)})
        each = rankings(self.scheme, rows["position"].to_numpy(), scores)
        kept = rows.drop("position", "scores")
        return pl.concat(
            kept[taken].with_columns(pl.lit(i, pl.Int32).alias(RANKING), score=score, positive=positive)
            for i, (taken, score, positive) in enumerate(each)
        )

    def _require_room(self, sizes: Mapping[str, int]) -> None:
        """The other schemes hold no more than the scores themselves."""
        if self.scheme == "ovo":
            cure = f"Use {opt('multi_class', 'ovr')}"
            require_room("one against one", sizes, cure, columns=2 * len(self.fields))

    def support(self, inputs: Inputs, class_sizes: Callable[[pl.Series], Array]) -> float:
        return float(class_sizes(inputs["position"]).min())

    @property
    def fields(self) -> list[str]:
        return [*self.sizes, *map(str, range(len(self.formulas)))]

    def columns(self) -> dict[str, pl.Expr]:
        return {"position": self.position, "scores": self.scores}

    @property
    def result(self) -> pl.DataType:
        return pl.List(pl.Struct(dict.fromkeys(self.fields, pl.Float64)))

    def kernel(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        def finish(part: Groups, position: Array, scores: Array, weight: Array | None) -> list[Array]:
            weight = None if weight is None else near_one(part, weight)
            results = []
            for rows, score, positive in rankings(self.scheme, position, scores):
                chosen = None if weight is None else weight[rows]
                curve = steps(part.take(rows), score, positive, chosen, descending=self.descending)
                results.append([curve.positives, curve.negatives, *(formula(curve) for formula in self.formulas)])
            return list(np.transpose(results, (1, 2, 0)))

        scores = as_matrix(columns["scores"])
        self._require_room({"groups": len(groups), "pairs of classes": scores.shape[-1] * (scores.shape[-1] - 1)})
        values = in_batches(finish, groups, columns["position"].to_numpy(), scores, weights(columns))
        lists = Groups(np.arange(len(groups) + 1) * values[0].shape[1])
        return as_lists(lists, {name: value.ravel() for name, value in zip(self.fields, values, strict=True)})


def over_classes(
    sample: Sample,
    classes: ClassScores,
    formula: RankFormula,
    *,
    scheme: Scheme,
    weighted: bool,
    descending: bool,
    native: bool,
) -> pl.Expr:
    """A class, or a pair of them, whose value is undefined takes no part in the average."""
    if scheme == "ovo" and classes.count > MAX_PAIRED_CLASSES:
        raise WrongValue(
            f"{sample.metric}: {opt('multi_class', 'ovo')} takes up to {MAX_PAIRED_CLASSES} classes.", "Use 'ovr'."
        )
    scores = classes.scores if classes.counted else classes.stored
    if sample.trivial and not classes.counted:
        scores = scores.list.eval(pl.element().is_null().cast(pl.Float64))
    elif sample.trivial:
        scores = pl.lit([0.0] * classes.count, pl.Array(pl.Float64, classes.count))
    term = RankedClasses(sample.rows, classes.position, scores, scheme, descending=descending, name="ranked")
    if native:
        results, value = _natively(sample, term, classes.count, formula), bound("value")
    else:
        shared = sample.ledger.shared(term)
        shared.formulas.append(formula)
        results, value = sample.read(shared), undefined_as_null(bound(shared.fields[-1]))
    size = bound("positives")
    if scheme == "ovo":
        size, value = size + bound("negatives"), pl.when(bound("negatives") > 0).then(value)
    return results.list.agg(
        ratio((value * size).sum(), size.filter(value.is_not_null()).sum()) if weighted else value.mean()
    )


def _natively(sample: Sample, term: RankedClasses, count: int, formula: RankFormula) -> pl.Expr:
    """The same list, from a native term for each ranking."""
    sides = [(term.position == k, term.scores.arr.get(k)) for k in range(count)]

    def result(j: int, among: pl.Expr, *other: int, pooled: tuple[tuple[pl.Expr, pl.Expr], ...] = ()) -> pl.Expr:
        which = " ".join(map(str, (j, *other)))
        rows = sample.rows.among(among)
        ranked = Ranked(rows, *sides[j], True, pooled, descending=term.descending, name=f"ranked {which}")
        value = read_ranked(sample.ledger, ranked, formula)
        positives = sample.total if pooled else sample.sum(f"positives {which}", among=sides[j][0])
        negatives = sample.sum(f"negatives {which}", among=among & ~sides[j][0])
        return pl.struct(positives=positives, negatives=negatives, value=value)

    if term.scheme == "micro":
        return pl.concat_list(result(0, pl.lit(True), pooled=tuple(sides[1:])))
    if term.scheme == "ovr":
        return pl.concat_list(result(j, pl.lit(True)) for j in range(count))
    return pl.concat_list(result(j, sides[j][0] | sides[k][0], k) for j, k in permutations(range(count), 2))

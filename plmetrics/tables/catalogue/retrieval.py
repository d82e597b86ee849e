"""Tables of rankings, for search and recommendation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from plmetrics.tables.catalogue.entry import Frame, Rows, Table

if TYPE_CHECKING:
    from plmetrics.core.columns import IntoColumn
    from plmetrics.core.groups import By, Every
    from plmetrics.core.spec import Metrics
    from plmetrics.inference.settings import Method, WeightKind
    from plmetrics.tables.plans import Models


class Retrieval(Rows[Frame]):
    @Table(
        "retrieval.retrieval",
        roles={"relevance": "number", "score": "number", "query": "key"},
        chart="overview",
        index=["k"],
        example="--relevance label --score p --query customer --k 1,10",
    )
    def retrieval(
        self,
        relevance: IntoColumn,
        score: Models,
        *,
        query: By,
        k: int | Sequence[int | None] | None = 10,
        metrics: Metrics | None = None,
        zero_division: float | None = None,
        ci: float | None = None,
        ci_method: Method = "auto",
        resamples: int = 1000,
        seed: int = 0,
        weight_kind: WeightKind = "sampling",
        cluster: By = None,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
        period: Every = None,
        overall: bool = False,
        long: bool = False,
    ) -> Frame:
        """NDCG, MRR, MAP and more at k: the mean over queries.

        A row of the data is one item of one query. The columns are `n`, `n_missing`, `n_queries`, `n_no_relevant`,
        then one column per metric. A query with no relevant item is left out of the means, and counted in
        `n_no_relevant`. Queries are the observations of an interval, and a `weight` is that of the row's query.

        Parameters
        ----------
        relevance
            How relevant the item is. Above 0 is relevant.
        score
            The highest comes first. A null means that the item was not retrieved.
        query
            The column, or columns, that name the query or user.
        k
            How many of the top places count. `None` is the whole list, as is `all` on the command line. A list gives
            a row for each, in a column `k`.
        metrics
            Names, or `pm.metric(...)`. By default NDCG, reciprocal rank, and precision, recall, hit rate and average
            precision at k.
        zero_division
            0 or 1: count a query with no relevant item as this value.

        Examples
        --------
        >>> df = pl.DataFrame({"q": [1, 1, 2, 2, 3], "rel": [0, 1, 1, 0, 0], "s": [0.9, 0.2, 0.8, 0.1, 0.5]})
        >>> df.eval.retrieval("rel", "s", query="q", metrics="reciprocal_rank").row(0, named=True)
        {'n': 5, 'n_missing': 0, 'n_queries': 3, 'n_no_relevant': 1, 'reciprocal_rank': 0.75}
        """

"""A table's entry in the catalogue. It loads without Polars, so that `--help` can read it and stay quick."""

from __future__ import annotations

import functools
import importlib
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar, cast, get_args

from plmetrics.core.errors import WrongType, naming

if TYPE_CHECKING:
    import polars as pl

    from plmetrics.tables.plans import Plan

Frame = TypeVar("Frame", "pl.DataFrame", "pl.LazyFrame")
Method = TypeVar("Method", bound=Callable[..., Any])

Task: TypeAlias = Literal["binary", "multiclass", "regression"]
Role: TypeAlias = Literal["truth", "prediction", "number", "key", "condition"]
"""What an argument's columns hold. A row that lacks a truth, a prediction or a number is left out of the table."""

ANY_TASK: tuple[Task, ...] = get_args(Task)
TABLES: dict[str, Table] = {}

_SMALL_ROWS = 5000
_USUAL_ROLES: dict[str, Role] = {"y_true": "truth", "y_pred": "prediction"}
_USUAL_ROLES |= dict.fromkeys(("y_score", "weight", "threshold"), "number")
_USUAL_ROLES |= dict.fromkeys(("by", "time", "cluster", "per", "columns"), "key")


class Shown(NamedTuple):
    """A figure of a table in `pm.report`. By default it has the table's name, first line and chart, and comes last."""

    place: float = float("inf")
    title: str = ""
    caption: str = ""
    chart: str | None = None
    arguments: Sequence[Any] = ()
    """What the chart takes after the table."""
    start: Mapping[str, float] = {}
    """A curve's point at the threshold that flags nothing."""
    of_probabilities: bool = False
    of_class_pairs: bool = False


@dataclass(eq=False)
class Table:
    """A decorator that enters a table in the catalogue. Its method gives the name, signature and docstring."""

    planner: str
    """As "module.function" in `plmetrics.tables`. It takes an `Evaluation` and the options that this leaves, and
    gives a `Plan` or, if the table does not merge, a lazy frame."""
    tasks: Sequence[Task] = ()
    """The kinds of model that it judges. Empty if it reads no labels."""
    roles: Mapping[str, Role] = field(default_factory=dict)
    """The arguments that name columns. The usual ones, such as `y_true` and `by`, are added."""
    unless: Mapping[str, str] = field(default_factory=dict)
    """The arguments that name no column once another is given."""
    merges: bool = False
    reusable: bool = False
    """Whether its plan needs only ledgers, and depends only on the arguments and their columns' dtypes."""
    estimated: bool = False
    """Whether its values are estimated, so that only its reference needs labels."""
    chart: str | None = None
    """The function of `pm.plot` that draws it, or "overview" for a panel for each metric."""
    index: Sequence[str] = ()
    """The columns that tell a group's rows apart."""
    columns: Sequence[str] = ()
    """The columns that its chart reads, and knows it by."""
    known_as: Sequence[str] = ()
    """Its names in scikit-learn."""
    example: str = ""
    """The flags of its command's example, beyond `--truth` and the model's column."""
    report: Sequence[Shown] = (Shown(),)
    """Its figures in the report on a model of one of its tasks, where it has `report_options`."""
    report_options: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, declared: Method) -> Method:
        self.name, self.doc, signature = declared.__name__, inspect.getdoc(declared) or "", inspect.signature(declared)
        self.signature = signature.replace(parameters=list(signature.parameters.values())[1:])
        self.roles = {one: role for one, role in {**_USUAL_ROLES, **self.roles}.items() if one in signature.parameters}
        self.tasks, TABLES[self.name] = tuple(self.tasks), self

        @functools.wraps(declared)
        def method(rows: Rows[Any], /, *inputs: Any, **options: Any) -> Any:
            from plmetrics.tables.reuse import reused_plan

            plan = reused_plan(self, rows._frame, options, inputs) if self.reusable else None
            plan = plan or self.plan(rows._frame, options, *inputs, eager=rows._eager, direct=rows._eager)
            return rows._result(plan.at_once(), small=self.reusable and rows._small)

        return cast(Method, method)

    @property
    def command(self) -> str:
        """A table of expressions has SQL for its command."""
        expressions = any(one.kind is one.VAR_POSITIONAL for one in self.signature.parameters.values())
        return "sql" if expressions else self.name.replace("_", "-")

    @property
    def summary(self) -> str:
        """The docstring up to its first section."""
        return re.split(r"\n\n\w+\n---", self.doc)[0]

    def described(self, option: str) -> str:
        """What the docstring says of an option, or else that of another table."""
        entry = re.compile(rf"^(?:\w+, )*{option}(?:, \w+)*\n((?: +.*\n?)+)", re.MULTILINE)
        found = next(filter(None, (entry.search(table.doc) for table in (self, *TABLES.values()))), None)
        return " ".join(found[1].split()) if found else ""

    def bind(self, inputs: Sequence[Any], options: Mapping[str, Any]) -> inspect.BoundArguments:
        known = self.signature.parameters
        with naming(self.name):
            if not any(one.kind is one.VAR_KEYWORD for one in known.values()):
                for name in options.keys() - known.keys():
                    from plmetrics.core.options import nearest

                    raise WrongType(f"there is no option {name!r}.", nearest(name, known))
            return self.signature.bind(*inputs, **options)

    def plan(
        self, rows: pl.LazyFrame, options: Mapping[str, Any], *inputs: Any, eager: bool = False, direct: bool = False
    ) -> Plan:
        """What the table needs of these rows, and how it is finished. This reads none of them."""
        from plmetrics.tables.evaluation import Evaluation
        from plmetrics.tables.long_form import check_keys, long_form
        from plmetrics.tables.plans import Plan

        bound = self.bind(inputs, options)
        bound.apply_defaults()
        module, _, function = self.planner.rpartition(".")
        planner = getattr(importlib.import_module(f"plmetrics.tables.{module}"), function)
        data = Evaluation(self.name, rows, bound.arguments, eager=eager, direct=direct)
        if data.long:
            check_keys(self.name, data.names.values())
        found = planner(data, **bound.arguments)
        plan = found if isinstance(found, Plan) else Plan(data, {}, lambda _: found)
        return replace(plan, finish=lambda terms: long_form(data, plan.finish(terms))) if data.long else plan

    def named(self, options: Mapping[str, Any], *roles: Role) -> list[str]:
        """The columns that these arguments name, in any of the roles."""
        options = {name: value for name, value in options.items() if options.get(self.unless.get(name, "")) is None}
        given = (options.get(name) for role in roles for name, own in self.roles.items() if own == role)
        return list(dict.fromkeys(name for value in given for name in names_in(value)))

    def inputs(self, options: Mapping[str, Any]) -> list[str]:
        """The columns in which a missing value leaves a row out."""
        return self.named(options, "truth", "prediction", "number")


def names_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from names_in(item)


class Rows(Generic[Frame]):
    """The frame that tables are made of. An eager one gives eager tables."""

    def __init__(self, frame: Any) -> None:
        import polars as pl

        from plmetrics.core.sources import as_frame

        source = as_frame(frame)
        self._eager = isinstance(source, pl.DataFrame)
        self._small = isinstance(source, pl.DataFrame) and source.height <= _SMALL_ROWS
        # Even for a DataFrame: the streaming engine groups several times faster.
        self._frame = source.lazy()

    def _result(self, plan: pl.LazyFrame, *, small: bool = False) -> Frame:
        from plmetrics.core.plan import collect

        return cast(Frame, collect(plan, small=small) if self._eager else plan)

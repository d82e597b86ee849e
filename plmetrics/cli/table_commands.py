"""A command for each table of the catalogue, with a flag for each of its options."""

import inspect
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from inspect import Parameter
from typing import Annotated, Any, NamedTuple

from plmetrics.cli import flags, parsing
from plmetrics.cli.flags import RENAMED, SHARED, flag, flag_of, switch
from plmetrics.core.errors import WrongValue, opt, tab
from plmetrics.tables.catalogue import TABLES, Table
from plmetrics.tables.catalogue.entry import ANY_TASK

ALIASES = {"confusion": "confusion-matrix"}


class Reader(NamedTuple):
    """How an option is typed. `read` takes its name and what was typed. A `note` is added to its help."""

    type: Any
    metavar: str | None
    read: Callable[[str, Any], Any] = lambda _, given: given
    note: str = ""


_MODELS = Reader(list[str], "COLUMNS", lambda _, given: parsing.models(given), "Several are several models.")
_CLASSES = Reader(list[str], "COLUMNS", lambda _, given: parsing.class_scores(given), "Or one for each class.")
_READERS = {
    r"y_score: (ClassModels|IntoColumn \| Sequence)|Output": _CLASSES,
    "Models": _MODELS,
    "Metrics": Reader(list[str], "NAMES", parsing.metrics),
    "Metric": Reader(str, "NAME", parsing.metric),
    "Threshold": Reader(str, "NUMBER", lambda _, given: parsing.threshold(given)),
    "Adjustment": Reader(str, "NAME", lambda _, given: None if given == "none" else given),
    r"Mapping\[str, float": Reader(list[str], "NAME=NUMBER", parsing.bounds),
    r"Sequence\[int \| None": Reader(list[str], "NUMBERS", parsing.depths),
    r"PerColumn|(Iterable|Sequence)\[(float|int)": Reader(list[str], "NUMBERS", parsing.numbers),
    r"By\b|Sequence\[IntoColumn": Reader(list[str], "COLUMNS", lambda _, given: parsing.keys(given)),
    "Iterable|Sequence": Reader(list[str], "VALUES", lambda _, given: parsing.items(given)),
    "IntoColumn|Any": Reader(str, "COLUMN"),
    ": bool": Reader(bool, None),
    ": int": Reader(int, "N"),
    ": float": Reader(float, "NUMBER"),
    "": Reader(str, "TEXT"),
}
"""The first whose pattern is in a parameter's `name: annotation` reads it."""

_EXAMPLES = {
    "binary": "--truth label --score p",
    "multiclass": "--truth species --pred guess",
    "regression": "--truth sold --pred forecast",
}
_NO_MODEL = {
    "binary": "Name the model's column: --score for scores, or --pred for predicted labels.",
    "multiclass": "Name the model's columns: --pred for predicted labels, or --score for each class's score.",
    "regression": "Name the model's column with --pred.",
}


def _reader(parameter: Parameter) -> Reader:
    annotation = parameter.annotation
    declared = (
        f"{parameter.name}: {annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)}"
    )
    return next(reader for pattern, reader in _READERS.items() if re.search(pattern, declared))


def _flag(table: Table, parameter: Parameter) -> Parameter:
    name, default, reader = parameter.name, parameter.default, _reader(parameter)
    required = default is parameter.empty
    # Where there are no groups, a key such as `time` means something else.
    if name in SHARED and (table.roles.get(name) != "key" or "by" in table.signature.parameters):
        option = SHARED[name]
    elif reader.type is bool:
        option = switch(flag_of(name) + f"/{flag_of('no_' + name)}" * (default is True), table.described(name))
    else:
        choices = "|".join(re.findall(r"'([^']+)'", str(parameter.annotation))) if reader.type is str else ""
        metavar = "SQL" if table.roles.get(name) == "condition" else choices or reader.metavar
        option = flag(table.described(name) + ("" if required or default is None else f" Default: {default}."), metavar)
    option = option._replace(help=f"{option.help} {reader.note}".strip())
    if name == "y_pred" and "y_score" not in table.signature.parameters:
        option = flag(option.help, option.metavar, "--pred", "--score")
    # What is left out takes the library's default.
    unset = parameter.empty if required else default if reader.type is bool else None
    return _parameter(RENAMED.get(name, name), Annotated[reader.type, option], unset)


def _parameter(name: str, annotation: Any, default: Any = Parameter.empty) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _keywords(function: Callable[..., None]) -> dict[str, Parameter]:
    return {name: one for name, one in inspect.signature(function).parameters.items() if one.kind is one.KEYWORD_ONLY}


@dataclass
class Job:
    """What a command was asked for. The fields after `options` are those of `evaluation.evaluate`."""

    table: str
    output: flags.Output
    options: dict[str, Any] = field(default_factory=dict)
    fold: str | None = None
    against: Sequence[str] = ()
    period: str | None = None
    matrix: bool = False


class TableCommand:
    """A command with the flags of its `tables`, `without` some. Called, it runs the first.

    Each of the `extras` takes the `Job` and some more flags, which replace any of the same name.
    """

    def __init__(
        self, tables: list[Table], extras: list[Callable[..., None]], doc: str, without: Collection[str] = ()
    ) -> None:
        self.tables, self.extras, self.__doc__, self.without = tables, extras, doc, without

    @property
    def __signature__(self) -> inspect.Signature:
        (first, *others), own = self.tables, dict[str, Parameter]()
        for table in self.tables:
            for one in (_flag(table, p) for p in table.signature.parameters.values() if p.name not in self.without):
                own.setdefault(one.name, one)
        for extra in self.extras:
            own |= _keywords(extra)
        if "columns" in own and "y_true" in first.roles:
            # Here --score is the model's column, and no second name of --columns.
            plain = Annotated[list[str] | None, flag(first.described("columns"), "COLUMNS")]
            own["columns"] = _parameter("columns", plain, None)
        usual = [
            ("rows", flags.Rows, True),
            ("late", flags.Late, first.tasks),
            ("batch", flags.Batch, first.merges and not others),
            ("plugin", flags.Plugin, True),
            ("output", flags.Output, True),
            ("plot", flags.Plot, first.chart and not others),
            ("reading", flags.Reading, True),
        ]
        shared = [_parameter(name, annotation, None) for name, annotation, has in usual if has]
        return inspect.Signature([_parameter("files", flags.Files), *own.values(), *shared])

    def __call__(
        self,
        files: list[str],
        rows: flags.Rows,
        output: flags.Output,
        reading: flags.Reading,
        late: flags.Late | None = None,
        batch: flags.Batch | None = None,
        plugin: list[str] | None = None,
        plot: str | None = None,
        **given: Any,
    ) -> None:
        from plmetrics.batch.run import Batch
        from plmetrics.cli import evaluation, printing
        from plmetrics.files.request import Request

        late, batch = late or flags.Late(), batch or flags.Batch()
        plugins = parsing.plugins(plugin)
        how = Batch(batch.state_dir, batch.workers, batch.scheduler, plugins, batch.skip_bad_files)
        job = Job(self.tables[0].name, output)
        for extra in self.extras:
            extra(job, **{name: given.pop(name) for name in _keywords(extra)})
        request = Request(job.table, _options(TABLES[job.table], given) | job.options)
        if plot and request.options.get("long"):
            raise WrongValue("--plot draws a table with a column for each metric.", "Leave out --long.")
        log = parsing.log(files, reading, labels=parsing.late_labels(late, request), **vars(rows))
        request = request.beside(log.labels)

        def chart(answer: evaluation.Answer) -> Any:
            from plmetrics.plot.overview import chart_of

            return chart_of(request.entry, answer.table, answer.keys, request.options.get("time"))

        printing.deliver(
            partial(evaluation.evaluate, log, request, how, fold=job.fold, against=job.against, period=job.period),
            output,
            [*files, *(late.labels or ()), *job.against],
            plot,
            chart,
            evaluation.as_matrix if job.matrix else lambda answer: answer,
        )


def _options(table: Table, given: dict[str, Any]) -> dict[str, Any]:
    """A table's arguments, from the flags that were typed."""
    if given.keys() >= {"score", "pred"} and not (given["score"] or given["pred"]):
        raise WrongValue(_NO_MODEL[next(iter(table.tasks), "binary")])
    options = {}
    for name, parameter in table.signature.parameters.items():
        typed = given.pop(RENAMED.get(name, name), None)
        if typed is not None and not (isinstance(typed, bool) and typed == parameter.default):
            options[name] = _reader(parameter).read(name, typed)
    for name in (name for name, typed in given.items() if typed is not None and typed is not False):
        raise WrongValue(f"{opt(name)} does not apply to {tab(table.name)}.", "Leave it out.")
    return {name: value for name, value in options.items() if value != []}


def _reference(
    job: Job,
    *,
    columns: Annotated[list[str] | None, SHARED["columns"]] = None,
    reference: Annotated[
        list[str] | None, flag("A saved reference, a file of rows, first or previous.", "FILE")
    ] = None,
    reference_where: Annotated[str | None, flag("The condition that picks the reference rows.", "SQL")] = None,
) -> None:
    """A saved reference may name the columns."""
    if not reference and reference_where is None:
        raise WrongValue("Say what to compare with: pass --reference FILE, --reference first or --reference-where.")
    job.against, job.period = reference or (), reference_where
    job.options |= {"columns": parsing.items(columns)} if columns else {}


def _optional_reference(
    job: Job,
    *,
    reference: Annotated[list[str] | None, flag("A file of rows with labels.", "FILE")] = None,
    reference_where: Annotated[str | None, flag("The condition that picks the reference rows.", "SQL")] = None,
) -> None:
    job.against, job.period = reference or (), reference_where


def _labelled(job: Job) -> None:
    if not job.against and job.period is None:
        raise WrongValue("Say which rows have labels to learn from: pass --reference FILE or --reference-where.")


def _per_bin(job: Job, *, per_bin: Annotated[bool, switch("--per-bin", "Give each bin a row.")] = False) -> None:
    job.table = "stability_bins" if per_bin else job.table


def _cells(
    job: Job,
    *,
    pred: Annotated[list[str] | None, flag("The column of predictions. Several are several models.", "COLUMNS")] = None,
    score: Annotated[list[str] | None, flag("Or of scores, cut at --threshold or else 0.5.", "COLUMNS")] = None,
    threshold: flags.Threshold = None,
    wide: Annotated[bool, switch("--wide", "A column for each class in CSV and JSON too.")] = False,
) -> None:
    from plmetrics.core.labels import Default

    if bool(score) == bool(pred):
        raise WrongValue("Pass either --pred for predicted labels, or --score for scores.")
    job.options["y_pred"] = parsing.models(score or pred)
    if score or threshold is not None:
        job.options["threshold"] = Default.THRESHOLD if threshold is None else parsing.threshold(threshold)
    job.matrix = wide or (job.output.output is None and job.output.kind is None)


def _challengers(
    job: Job,
    *,
    truth: Annotated[str, flag("The column of actual labels or values, or none for a mean.", "COLUMN")],
    score: Annotated[list[str], flag("The models' columns.", "COLUMNS", "--score", "--pred", "--challenger")],
    baseline: Annotated[str | None, flag("The model to beat; the first by default.", "COLUMN")] = None,
    model: Annotated[str | None, flag("In a long log, the column that names each row's model.", "COLUMN")] = None,
    value: Annotated[list[str] | None, flag("Its column to judge, if --challenger names models.", "COLUMNS")] = None,
    metrics: Annotated[list[str] | None, SHARED["metrics"]] = None,
    p_adjust: Annotated[str, SHARED["p_adjust"]] = "holm",
) -> None:
    columns, others = parsing.items(value), parsing.items(score)
    if model and not columns:
        columns, others = others, []
        if baseline is None:
            raise WrongValue("A long log needs the name of the model to beat.", "Pass it as --baseline.")
    models = [*filter(None, [baseline]), *others]
    if len(models) < 2 and others:
        raise WrongValue("There is only one model.", "Pass two, as in --baseline old --score new.")
    chosen = parsing.metrics("metrics", metrics) if metrics else []
    needless = truth == "none" and chosen and all(one.definition.task == "value" for one in chosen)
    job.options |= {"y_true": None if needless else truth, "baseline": next(iter(models), None)}
    job.options["challengers"] = models[1:] or (None if model else [])
    more = {"metrics": chosen, "model": model, "value": columns[0] if len(columns) == 1 else columns}
    job.options |= {name: given for name, given in more.items() if given}
    job.options["p_adjust"] = None if p_adjust == "none" else p_adjust


def _across_folds(
    job: Job,
    *,
    fold: Annotated[str, flag("The fold that each row was held out in.", "COLUMN")],
    task: Annotated[str, flag("The summary to take; binary by default.", "|".join(ANY_TASK))] = "binary",
) -> None:
    """A summary's mean and spread over folds, and its value on all rows.

    Example:
      plmetrics across-folds log.csv --fold fold --truth label --score p
    """
    from plmetrics.core.options import one_of

    job.table, job.fold = one_of("task", task, ANY_TASK), fold


_RELEASED: dict[str, list[Callable[..., None]]] = {
    "confusion_matrix": [_cells],
    "compare": [_challengers],
    "stability": [_per_bin],
}
"""Flags that are not their table's options one for one."""


def _help(table: Table) -> str:
    """The docstring up to its first section, and an example."""
    usual = (
        _EXAMPLES[table.tasks[0]] if table.tasks and "y_true" in table.roles and "--truth" not in table.example else ""
    )
    example = [f"  plmetrics {table.command} log.csv {usual}".rstrip(), *filter(None, [table.example])]
    return f"{table.summary}\n\nExample:\n" + (" " if len(" ".join(example)) < 78 else " \\\n    ").join(example)


def table_commands() -> dict[str, Callable[..., None]]:
    commands: dict[str, Callable[..., None]] = {}
    for table in TABLES.values():
        extras: list[Callable[..., None]] = [_reference] if "reference" in table.signature.parameters else []
        if extras and (table.estimated or table.signature.parameters["reference"].default is None):
            extras = [_optional_reference, _labelled] if table.estimated else [_optional_reference]
        if table.command != "sql":
            commands[table.command] = TableCommand([table], extras + _RELEASED.get(table.name, []), _help(table))
    summaries, doc = [TABLES[task] for task in ANY_TASK], inspect.getdoc(_across_folds) or ""
    without = {*flags.INTERVALS, *flags.WINDOWS, "long"}
    commands["across-folds"] = TableCommand(summaries, [_across_folds], doc, without=without)
    return commands | {alias: commands[name] for alias, name in ALIASES.items()}

"""The commands that evaluate a labelled log. They load the library only once they run, to keep `--help` quick."""

from typing import Annotated, Any

from plmetrics.cli import flags as f
from plmetrics.cli.app import command
from plmetrics.core.errors import WrongValue


def _evaluate(
    table: str,
    task: str,
    files: list[str],
    source: tuple[f.Late, f.Rows, f.Reading, f.Batch],
    output: f.Output,
    plot: str | None,
    *groups: Any,
    matrix: bool = False,
    **options: Any,
) -> None:
    from plmetrics.cli import answers as tables
    from plmetrics.cli import parsing, printing
    from plmetrics.cli.picture import Picture

    late, rows, reading, batch = source
    how = parsing.batch(batch)
    options["metrics"] = parsing.metrics(options.get("metrics"))
    request = parsing.request(table, *groups, **options)
    log = parsing.log(files, rows, reading, parsing.late_labels(late, request))

    def job(progress: printing.Progress) -> tables.Answer:
        return tables.evaluate(log, request, how, progress)

    picture = None if plot is None else Picture(plot, request)
    printing.deliver(job, output, [*files, *(late.labels or ())], picture=picture, matrix=matrix)


@command
def binary(
    files: f.Files,
    *,
    truth: f.Truth,
    score: f.Scores = None,
    pred: f.Preds = None,
    threshold: f.Threshold = None,
    positive: f.Positive,
    metrics: f.Metrics = None,
    baseline: f.Baseline = False,
    groups: f.Groups,
    intervals: f.Intervals,
    rows: f.Rows,
    late: f.Late,
    batch: f.Batch,
    output: f.Output,
    plot: f.Plot = None,
    reading: f.Reading,
) -> None:
    """Precision, recall, AUC and more for two classes.

    Example:
      plmetrics binary "logs/*.parquet" --truth label --score p \\
        --by segment --time ts --every 1w --ci 0.95
    """
    from plmetrics.cli import parsing

    if not (score or pred):
        raise WrongValue("Name the model's column: --score for scores, or --pred for predicted labels.")
    _evaluate(
        "binary",
        "binary",
        files,
        (late, rows, reading, batch),
        output,
        plot,
        positive,
        groups,
        intervals,
        y_true=truth,
        y_score=parsing.models(score),
        y_pred=parsing.models(pred),
        threshold=parsing.threshold(threshold),
        metrics=metrics,
        baseline=baseline,
    )


@command
def multiclass(
    files: f.Files,
    *,
    truth: f.Truth,
    pred: f.Preds = None,
    score: Annotated[list[str] | None, f.flag("A column of scores for each class.", "COLUMNS")] = None,
    classes: f.Classes = None,
    average: f.Average = None,
    metrics: f.Metrics = None,
    baseline: f.Baseline = False,
    groups: f.Groups,
    intervals: f.Intervals,
    rows: f.Rows,
    late: f.Late,
    batch: f.Batch,
    output: f.Output,
    plot: f.Plot = None,
    reading: f.Reading,
) -> None:
    """Accuracy, F1, kappa and more for any number of classes.

    Example:
      plmetrics multiclass log.csv --truth species --pred guess --by site
    """
    from plmetrics.cli import parsing

    if not (score or pred):
        raise WrongValue("Name the model's columns: --pred for predicted labels, or --score for each class's score.")
    scores = parsing.items(score)
    _evaluate(
        "multiclass",
        "multiclass",
        files,
        (late, rows, reading, batch),
        output,
        plot,
        groups,
        intervals,
        y_true=truth,
        y_pred=parsing.models(pred),
        y_score=scores[0] if len(scores) == 1 else scores or None,
        labels=parsing.items(classes) or None,
        average=average,
        metrics=metrics,
        baseline=baseline,
    )


@command
def regression(
    files: f.Files,
    *,
    truth: f.Truth,
    pred: Annotated[
        list[str], f.flag("The column of predictions. Several are several models.", "COLUMNS", "--pred", "--score")
    ],
    metrics: f.Metrics = None,
    baseline: f.Baseline = False,
    groups: f.Groups,
    intervals: f.Intervals,
    rows: f.Rows,
    late: f.Late,
    batch: f.Batch,
    output: f.Output,
    plot: f.Plot = None,
    reading: f.Reading,
) -> None:
    """RMSE, MAE, R2 and more for numeric predictions.

    Example:
      plmetrics regression sales.xlsx --truth sold --pred forecast --by store
    """
    from plmetrics.cli import parsing

    _evaluate(
        "regression",
        "regression",
        files,
        (late, rows, reading, batch),
        output,
        plot,
        groups,
        intervals,
        y_true=truth,
        y_pred=parsing.models(pred),
        metrics=metrics,
        baseline=baseline,
    )


@command
def confusion(
    files: f.Files,
    *,
    truth: f.Truth,
    pred: f.Preds = None,
    score: f.Scores = None,
    threshold: f.Threshold = None,
    positive: f.Positive,
    classes: f.Classes = None,
    normalize: Annotated[str | None, f.flag("Give shares of this total.", "actual|predicted|all")] = None,
    wide: Annotated[bool, f.switch("--wide", "A column for each class in CSV and JSON too.")] = False,
    groups: f.Groups,
    rows: f.Rows,
    late: f.Late,
    batch: f.Batch,
    output: f.Output,
    plot: f.Plot = None,
    reading: f.Reading,
) -> None:
    """The confusion matrix: actual classes down, predicted ones across.

    Example:
      plmetrics confusion log.csv --truth label --score p --threshold 0.3
    """
    from plmetrics.cli import parsing
    from plmetrics.core.labels import Default

    if bool(score) == bool(pred):
        raise WrongValue("Pass either --pred for predicted labels, or --score for scores.")
    cut = parsing.threshold(threshold)
    _evaluate(
        "confusion_matrix",
        "binary" if score or late.unlabelled == "negative" else "multiclass",
        files,
        (late, rows, reading, batch),
        output,
        plot,
        positive,
        groups,
        matrix=wide or (output.output is None and output.kind is None),
        y_true=truth,
        y_pred=parsing.models(score or pred),
        threshold=Default.THRESHOLD if score and cut is None else cut,
        labels=parsing.items(classes) or None,
        normalize=normalize,
    )


@command
def cutoffs(
    files: f.Files,
    *,
    truth: f.Truth,
    score: f.Scores,
    thresholds: Annotated[
        list[str] | None, f.flag("By default, every distinct score.", "NUMBERS", "--thresholds", "--threshold")
    ] = None,
    positive: f.Positive,
    metrics: f.Metrics = None,
    groups: f.Groups,
    rows: f.Rows,
    late: f.Late,
    batch: f.Batch,
    output: f.Output,
    plot: f.Plot = None,
    reading: f.Reading,
) -> None:
    """Counts and rates at each threshold.

    Example:
      plmetrics cutoffs log.csv --truth label --score p --thresholds 0.25,0.5,0.75
    """
    from plmetrics.cli import parsing

    _evaluate(
        "cutoffs",
        "binary",
        files,
        (late, rows, reading, batch),
        output,
        plot,
        positive,
        groups,
        y_true=truth,
        y_score=parsing.models(score),
        thresholds=parsing.numbers("thresholds", thresholds),
        metrics=metrics,
    )


@command
def compare(
    files: f.Files,
    *,
    truth: f.Truth,
    score: Annotated[list[str], f.flag("The models' columns.", "COLUMNS", "--score", "--pred", "--challenger")],
    baseline: Annotated[str | None, f.flag("The model to beat; the first by default.", "COLUMN")] = None,
    metrics: f.Metrics = None,
    threshold: f.Threshold = None,
    positive: f.Positive,
    classes: f.Classes = None,
    average: f.Average = None,
    p_adjust: Annotated[str, f.flag("The correction for many tests; holm by default.", "holm|bh|none")] = "holm",
    groups: f.Groups,
    intervals: f.Intervals,
    rows: f.Rows,
    late: f.Late,
    plugin: f.Plugin = None,
    output: f.Output,
    plot: f.Plot = None,
    reading: f.Reading,
) -> None:
    """Whether challengers really differ from a baseline, on the same rows.

    Example:
      plmetrics compare log.parquet --truth label --baseline old --score new
    """
    from plmetrics.cli import parsing

    first, *others = [*filter(None, [baseline]), *parsing.items(score)]
    if not others:
        raise WrongValue("There is only one model.", "Pass two, as in --baseline old --score new.")
    parsing.plugins(plugin)
    chosen = parsing.metrics(metrics)
    numeric = chosen and all(one.definition.task == "regression" for one in chosen)
    _evaluate(
        "compare",
        "regression" if numeric else "binary",
        files,
        (late, rows, reading, f.Batch()),
        output,
        plot,
        positive,
        groups,
        intervals,
        y_true=truth,
        baseline=first,
        challengers=others,
        metrics=metrics,
        threshold=parsing.threshold(threshold),
        labels=parsing.items(classes) or None,
        average=average,
        p_adjust=p_adjust,
    )

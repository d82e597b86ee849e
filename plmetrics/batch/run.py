"""`pm.evaluate_files`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

import polars as pl

from plmetrics.batch import tasks
from plmetrics.batch.dispatch import Dispatch
from plmetrics.batch.exact import InRanges, room_for
from plmetrics.batch.folder import Folder, Manifest, update
from plmetrics.batch.places import entered
from plmetrics.batch.plugins import load, located
from plmetrics.batch.runner import Handle, Progress, Runner, check_cluster, running
from plmetrics.batch.tasks import Job
from plmetrics.core import store
from plmetrics.core.errors import Message, WrongType, WrongValue, arg, opt
from plmetrics.core.options import nearest, switch
from plmetrics.core.urls import STORES, is_url, location, real, scheme, without_secrets
from plmetrics.files.finding import Location, find
from plmetrics.files.log import Log
from plmetrics.files.options import ReadOptions
from plmetrics.files.problems import MissingFileError
from plmetrics.files.request import Request
from plmetrics.kernels.grid import WIDE_BOUNDS
from plmetrics.kernels.groups import Array
from plmetrics.states.contents import Contents, Tree, finish, merge
from plmetrics.states.specification import Specification
from plmetrics.tables.catalogue.entry import names_in
from plmetrics.tables.evaluation import Evaluation
from plmetrics.tables.long_form import check_keys, long_form

BUNDLE_FILES = 100
# About 4M scores.
BUNDLE_SAMPLES = 1024


@dataclass(frozen=True, eq=False)
class FilesResult:
    """What `pm.evaluate_files` returns: the table, and which files were read, reused, removed and skipped.

    `skipped` gives the reason for each, and `notes` what else there is to know of the files.
    """

    table: pl.DataFrame
    read: list[str]
    reused: list[str]
    removed: list[str]
    skipped: dict[str, str]
    notes: list[str]

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return without_secrets(f"FilesResult({shown})")


@dataclass(frozen=True)
class Batch:
    """How to run a job, which never changes its specification."""

    state_dir: Location | None = None
    workers: int | None = None
    client: Any = None
    plugins: tuple[str, ...] = ()
    skip_bad_files: bool = False

    @property
    def asked(self) -> bool:
        return replace(self, plugins=()) != Batch()


def evaluate_files(
    source: Location | Sequence[Location],
    table: str,
    /,
    *inputs: Any,
    state_dir: Location | None = None,
    workers: int | None = None,
    client: Any = None,
    plugins: Iterable[str] = (),
    skip_bad_files: bool = False,
    where: str | None = None,
    label_file: Location | Sequence[Location] | None = None,
    on: str | Sequence[str] = (),
    unlabelled: Literal["negative", "missing"] | None = None,
    read_options: Mapping[str, Any] | None = None,
    progress: Callable[[str], None] | None = None,
    **options: Any,
) -> FilesResult:
    """A table of `eval` over files of any size, read one at a time and merged.

    Without `state_dir`, rank metrics are exact, and are computed one range of scores at a time.

    Parameters
    ----------
    source
        Anything that `pm.scan` reads.
    table, *inputs, **options
        As for `eval.state`, with columns given by name.
    state_dir
        A folder or URL that keeps each file's bounded state, so that a rerun reads only new and changed files.
    workers
        The number of Dask workers to start on this machine.
    client
        A Dask `Client`, or a scheduler's address, to use instead.
    plugins
        Modules or `.py` files that define your own metrics. They are imported here and on every worker.
    skip_bad_files
        Go on without a file that cannot be read, and list it.
    where
        A condition in SQL that picks the rows.
    label_file, on, unlabelled
        Labels that arrived later, the id that joins them, and what a row without one is.
    read_options
        The options of `pm.scan`.
    progress
        Called with a line of text at each step.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as logs, tempfile.TemporaryDirectory() as states:
    ...     pl.DataFrame({"y": [1, 0], "s": [0.9, 0.6]}).write_parquet(f"{logs}/monday.parquet")
    ...     runs = [pm.evaluate_files(logs, "binary", "y", "s", state_dir=states) for _ in range(2)]
    >>> [(len(run.read), run.table["precision"].item()) for run in runs]
    [(1, 0.5), (0, 0.5)]
    """
    how = Batch(state_dir, workers, client, located(plugins), switch("skip_bad_files", skip_bad_files))
    load(how.plugins)
    request = Request(table, _specification(table, inputs, options).arguments())
    for name in (read_options or {}).keys() - (vars(ReadOptions()).keys() - {"keys"}):
        raise WrongType(f"{arg('read_options')} has no option {name!r}.", nearest(name, vars(ReadOptions())))
    if not isinstance(where, str | None):
        raise WrongType(
            f"{arg('where')} must be a condition in SQL, such as \"region = 'north'\", since it travels as text."
        )
    labels = None
    if label_file is not None:
        if "y_true" not in request.options:
            raise WrongValue(f"{table} reads no labels.", f"Leave {opt('label_file')} out.")
        labels = request.late_labels(_paths(label_file), (on,) if isinstance(on, str) else tuple(on), unlabelled)
    elif on or unlabelled:
        raise WrongValue(
            f"{opt('on')} and {opt('unlabelled')} describe late labels.", f"Name their file in {opt('label_file')}."
        )
    log = Log(_paths(source), ReadOptions(**read_options or {}), where=where, labels=labels)
    return run(log, request.beside(labels), how, progress or (lambda _: None))


def _paths(source: Location | Sequence[Location]) -> tuple[str, ...]:
    return tuple(map(os.fspath, [source] if isinstance(source, str | os.PathLike) else source))  # type: ignore[arg-type]


def _specification(table: str, inputs: Sequence[Any], options: Mapping[str, Any]) -> Specification:
    keys = [one if isinstance(one, list | tuple) else [one] for one in map(options.get, ("by", "columns"))]
    if not any(isinstance(one, pl.Expr) for listed in keys for one in listed):
        specification, computed = Specification.of(pl.LazyFrame(), table, inputs, options, exact=False)
        if not computed:
            return specification
    raise WrongType(f"{table}: a job on files travels as plain data, so it takes columns by name, not as expressions.")


def run(log: Log, request: Request, how: Batch, progress: Progress) -> FilesResult:
    check_cluster(how.workers, how.client)
    if log.where is not None:
        from plmetrics.files.conditions import refuse_beyond_its_row

        refuse_beyond_its_row(log.where, lasting=how.state_dir is not None)
    if log.labels is not None:
        # A worker has another working folder.
        paths = tuple(
            one if is_url(one) or one == "-" else str(Path(one).expanduser().absolute()) for one in log.labels.source
        )
        log = replace(log, labels=replace(log.labels, source=paths))
    sources = find(log.source)
    late = log.labels.source if log.labels else ()
    if "-" in late or (how.state_dir is not None and not all(map(_shows_changes, (*log.source, *late)))):
        raise WrongValue(
            "States can tell a change only in files on a mounted disk or in an object store.",
            "Save or mount the input first.",
        )
    # The table's shape is no part of its states, so both shapes share a folder.
    wide = dict(request.options)
    if long := switch("long", wide.pop("long", False)):
        check_keys(request.table, names_in([wide.get("by"), wide.get("time")]))
    job = Job(request.reading(log), _specification(request.table, (), wide), how.plugins)
    with ExitStack() as stack:
        stack.callback(tasks.forget)
        folder, last = None, Manifest()
        if how.state_dir is not None:
            folder = Folder(stack.enter_context(entered(how.state_dir, progress)))
            # Files may have come while another run held the folder.
            sources, last = [one for one in find(log.source) if not folder.owns(one.path)], folder.manifest()
            if not sources:
                raise MissingFileError(f"{', '.join(log.source)} holds nothing but states.", "Name the log's files.")
        told = [note for one in sources if one.fixed for note in one.fixed.notes()]
        sources = tasks.divided(sources)
        job = replace(job, label_stamps=tasks.label_stamps(job.log))

        @cache
        def runner() -> Runner:
            """It starts once there is work, and the labels and the specification are seen to be sound."""
            labels = job.labels()
            dispatch.notes += labels.notes if labels else []
            tasks.check(job, next((one for one in sources if one not in dispatch.evidence), sources[-1]))
            return stack.enter_context(running(how.workers, how.client, progress))

        dispatch = Dispatch(job, {one: tasks.stamp_of(one) for one in sources}, runner, how.skip_bad_files, progress)
        if folder is None:
            state, table = _exactly(dispatch)
        else:
            state = update(dispatch, folder, last)
            table = finish(state)
    if not state.rows:
        log.refuse_as_empty()
    dispatch.notes += job.log.lopsided([one for one in sources if one not in dispatch.bad], state.rows, state.missing)
    return FilesResult(
        _long(state, table) if long else table,
        [one.path for one in sources if one in dispatch.read and one not in dispatch.bad],
        [one.path for one in sources if one not in dispatch.read and one not in dispatch.bad],
        sorted(last.files.keys() - {real(one.path) for one in sources}),
        {one.path: dispatch.bad[one].message for one in sources if one in dispatch.bad},
        list(dict.fromkeys([*told, *dispatch.notes, *_about(table, state, request)])),
    )


def _long(state: Contents, table: pl.DataFrame) -> pl.DataFrame:
    data = state.specification.plan(pl.LazyFrame(schema=state.inputs)).data
    assert isinstance(data, Evaluation)
    return long_form(data, table.lazy()).collect()


def _shows_changes(path: str) -> bool:
    if scheme(path) in STORES:
        store.require(path, "read")
        return True
    return path != "-" and not is_url(location(path))


def _exactly(dispatch: Dispatch) -> tuple[Contents, pl.DataFrame]:
    runner = dispatch.runner()
    if runner.spill:
        runner.spill.room = room_for(sum(map(dispatch.size, dispatch.stamps)))
    for plan in dispatch.plans():
        dispatch.stop_at_bad_file()
        tree, parts, samples = Tree(partial(runner.submit, merge), runner.size), [], list[Sequence[Array]]()
        for outcomes, found in _bundles(dispatch.each(plan, ranked=True), 1 if runner.spill else BUNDLE_FILES):
            tree.add(runner.submit(tasks.state_of, *outcomes))
            if any(map(len, found)):
                # A bundle of several large tasks would bring all their runs to one worker.
                groups = [outcomes] if _is_small(found) else [[one] for one in outcomes]
                parts += [runner.submit(tasks.runs_of, *group) for group in groups]
                samples += found
    state = runner.get(tree.root())
    return state, InRanges(runner, state, parts, samples, dispatch.job.prepare, dispatch.progress).table()


def _is_small(samples: Sequence[Sequence[Array]]) -> bool:
    return sum(len(one) for own in samples for one in own) < BUNDLE_SAMPLES


def _bundles(
    files: Iterable[tuple[object, list[Handle], list[Sequence[Array]]]], most: int
) -> Iterator[tuple[list[Handle], list[Sequence[Array]]]]:
    """The outcomes and samples of several small files at a time, since each range of scores has a task for each."""
    outcomes, samples = list[Handle](), list[Sequence[Array]]()
    for _, own, found in files:
        if outcomes and (len(outcomes) >= most or not _is_small([*samples, *found])):
            yield outcomes, samples
            outcomes, samples = [], []
        outcomes += own
        samples += found
    if outcomes:
        yield outcomes, samples


def _about(table: pl.DataFrame, state: Contents, request: Request) -> list[str]:
    if state.missing == state.rows:
        return [request.nothing_to_measure()]
    notes = request.left_out(table.select() if request.options.get("long") else table, state.missing)
    if {"roc_auc_min", "roc_auc_max"} <= set(table.columns):
        gap = table.select((pl.col("roc_auc_max") - pl.col("roc_auc_min")).max()).item()
        if gap is not None and gap >= WIDE_BOUNDS:
            notes.append(
                Message(
                    f"The bounds of roc_auc are up to {gap:.2g} apart, since many scores are equal or nearly so. "
                    f"Without {opt('state_dir')}, it is exact."
                )
            )
    return notes

"""The JSON form of a reference. Reading checks everything that later code relies on."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NoReturn, TypeVar

import polars as pl

from plmetrics.core.errors import WrongValue, col
from plmetrics.drift import segment_keys
from plmetrics.drift.binning import MAX_SPECIAL
from plmetrics.drift.bins import BINS, REMEMBERED, SEGMENT, Baseline, Profile
from plmetrics.drift.scales import ORDERED, WORDS, Scale

T = TypeVar("T")

FORMAT = "plmetrics.reference"
VERSION = 2
MAX_BYTES = 64 * 2**20

# The kinds of a segment's bins, by their first letters.
_RANGES = re.compile(r"(rp?)*rs*m")
_LEVELS = re.compile(r"l*s*(on?)?m")
_UNNAMED = ("other", "new", "missing")


def write(baseline: Baseline) -> str:
    keys = baseline.segments.drop(SEGMENT).get_columns()
    values = [segment_keys.encode(key) for key in keys]
    document = {
        "format": FORMAT,
        # Version 2 adds only the remembered levels. Without them, older releases can read the file too.
        "version": VERSION if any(p.remembered.height for p in baseline.profiles.values()) else 1,
        "weighted": baseline.weighted,
        "by": [{"name": n, **segment_keys.describe(n, key.dtype)} for n, key in zip(baseline.by, keys, strict=True)],
        "segments": [[key[i] for key in values] for i in range(baseline.segments.height)],
        "columns": [
            {"name": name, "scale": p.scale, "float_bits": p.bits, "bins": _write_bins(p, baseline.weighted)}
            for name, p in baseline.profiles.items()
        ],
    }
    text = _lay_out(document, "") + "\n"
    if len(text.encode()) > MAX_BYTES:
        raise WrongValue(
            f"This reference is larger than {MAX_BYTES >> 20} MiB as JSON, so it could not be loaded again.",
            "Use fewer segments or bins, or one reference for each few columns.",
        )
    return text


def _write_bins(profile: Profile, weighted: bool) -> list[list[dict[str, Any]]]:
    segments: dict[int, list[dict[str, Any]]] = {}
    shares = profile.bins.with_columns(share=pl.col("weight") / pl.col("weight").sum().over(SEGMENT))
    remembered = dict(profile.remembered.group_by(SEGMENT).agg("level").iter_rows())
    for segment, kind, value, level, n, weight, squares, share in shares.iter_rows():
        entry = {"kind": kind}
        if kind == "range":
            entry["upper"] = None if value == math.inf else value
        elif kind not in _UNNAMED:
            entry["value"] = value if level is None else level
        sums = {"weight": weight, "squares": squares} if weighted else {}
        levels = {"levels": remembered[segment]} if kind == "other" and segment in remembered else {}
        segments.setdefault(segment, []).append({**entry, "n": n, **sums, "share": float(f"{share:.12g}"), **levels})
    return list(segments.values())


def _lay_out(value: Any, indent: str) -> str:
    """JSON with a line for each innermost list or object, so that a bin is a line."""
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if not any(isinstance(part, dict | list) for part in parts):
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    inner = indent + "  "
    if isinstance(value, dict):
        lines, ends = [f'{inner}"{name}": {_lay_out(part, inner)}' for name, part in value.items()], "{}"
    else:
        lines, ends = [inner + _lay_out(part, inner) for part in value], "[]"
    return "\n".join([ends[0], ",\n".join(lines), indent + ends[1]])


def read(text: str | bytes, source: str) -> Baseline:
    cure = "Save it again with frame.eval.reference(...).save(path)."
    if len(text) > MAX_BYTES:
        raise WrongValue(f"{source} is larger than {MAX_BYTES >> 20} MiB, the limit for a reference.")
    try:
        # Given bytes, `json` finds the encoding and skips a byte order mark.
        plain = text.removeprefix("\ufeff") if isinstance(text, str) else text
        document = json.loads(plain, parse_constant=_not_json, object_pairs_hook=_object)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise WrongValue(
            f"{source} is not a plmetrics reference, or is damaged: not valid JSON ({cause}).", cure
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise WrongValue(f'{source} is not a plmetrics reference: it lacks "format": "{FORMAT}".')
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise WrongValue(
            f"{source} has format version {version}, but this plmetrics reads only up to {VERSION}.",
            "Upgrade plmetrics.",
        )
    try:
        return _read_document(document)
    except (ValueError, TypeError, KeyError, OverflowError, pl.exceptions.PolarsError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise WrongValue(f"{source} is a damaged reference: {cause}.", cure) from None


def _not_json(name: str) -> NoReturn:
    raise WrongValue(f"{name} is not a JSON number")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    _require(len(fields) == len(pairs), "an object has a field twice")
    return fields


def _require(condition: bool, cause: str) -> None:
    if not condition:
        raise WrongValue(cause)


def _field(parent: object, name: str, kind: type[T]) -> T:
    if not isinstance(parent, dict):
        raise WrongValue(f"expected an object with {name!r}")
    value = parent[name]
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
        raise WrongValue(f"{name!r} must be a valid {kind.__name__}")
    return value


def _read_document(document: Mapping[str, Any]) -> Baseline:
    _require(1 <= _field(document, "version", int) <= VERSION, "its version is unknown")
    weighted = _field(document, "weighted", bool)
    by, rows, columns = (_field(document, name, list) for name in ("by", "segments", "columns"))
    key_names, names = ([_field(item, "name", str) for item in items] for items in (by, columns))
    _require(len(set(key_names)) == len(by) and len(set(names)) == len(names), "a name is listed twice")
    _require(bool(names), "it has no columns")
    _require(all(type(row) is list and len(row) == len(by) for row in rows), "a segment has the wrong number of keys")
    _require(all(not isinstance(key, list | dict) for row in rows for key in row), "a key is not a plain value")
    keys = {
        f"__key{i}": segment_keys.decode([row[i] for row in rows], segment_keys.described(spec))
        for i, spec in enumerate(by)
    }
    distinct = pl.DataFrame(keys).n_unique() if keys else min(len(rows), 1)
    _require(distinct == len(rows), "a segment is listed twice")
    segments = pl.DataFrame({**keys, SEGMENT: pl.Series(range(len(rows)), dtype=pl.Int64)})
    profiles = {}
    for name, column in zip(names, columns, strict=True):
        try:
            profiles[name] = _read_profile(column, len(rows), weighted)
        except ValueError as error:
            raise WrongValue(f"in column {col(name)}, {error}") from None
    sizes = {tuple(p.bins.group_by(SEGMENT, maintain_order=True).agg(pl.sum("n"))["n"]) for p in profiles.values()}
    _require(len(sizes) == 1, "its columns count different numbers of rows")
    return Baseline(tuple(key_names), segments, profiles, weighted)


def _read_profile(column: Mapping[str, Any], count: int, weighted: bool) -> Profile:
    scale, bits, segments = column["scale"], _field(column, "float_bits", int), _field(column, "bins", list)
    _require(scale in list(WORDS), f"the scale {scale!r} is unknown")
    _require(bits == 64 or (bits in (16, 32) and scale == "number"), "'float_bits' does not fit the scale")
    _require(len(segments) == count and all(type(s) is list for s in segments), "each segment must have a list of bins")
    rows, special, remembered = [], set(), []
    for segment, entries in enumerate(segments):
        bins = list(_read_bins(entries, scale, weighted))
        _check_bins(bins, scale, [_field(entry, "share", float) for entry in entries])
        special.add(tuple((value, level) for kind, value, level, *_ in bins if kind == "special"))
        rows += [(segment, *row) for row in bins]
        if any(entry["kind"] == "new" or "levels" in entry for entry in entries):
            _require([kind for kind, *_ in bins[-3:-1]] == ["other", "new"], "bins are absent or out of order")
            levels = _field(entries[-3], "levels", list)
            _require(bool(levels) and all(type(level) is str for level in levels), "'levels' must list text")
            _require(not {level for _, _, level, *_ in bins}.intersection(levels), "a value has two bins")
            remembered += [(segment, level) for level in levels]
    _require(len(special) <= 1, "the segments have different special values")
    _require(all(len(values) <= MAX_SPECIAL for values in special), "there are too many special values")
    pooled = pl.DataFrame(remembered, schema=REMEMBERED, orient="row")
    return Profile(scale, bits, pl.DataFrame(rows, schema=BINS, orient="row"), pooled)


def _read_bins(entries: Sequence[Any], scale: Scale, weighted: bool) -> Iterator[tuple[Any, ...]]:
    for entry in entries:
        kind, n = _field(entry, "kind", str), _field(entry, "n", int)
        value, level = None, None
        if kind == "range":
            value = math.inf if entry["upper"] is None else _field(entry, "upper", float)
        elif kind in ("point", "special") and scale in ORDERED:
            value = _field(entry, "value", float)
        elif kind in ("level", "special"):
            level = _field(entry, "value", str)
            _require(scale == "text" or (scale == "boolean" and level in ("true", "false")), "a level does not fit")
        else:
            _require(kind in _UNNAMED, f"a bin has the wrong kind {kind!r}")
        weight, squares = (_field(entry, name, float) if weighted else float(n) for name in ("weight", "squares"))
        _require(
            0 <= n < 2**63 and min(weight, squares) >= 0 and (n > 0) == (weight > 0), "a bin's sums are impossible"
        )
        yield kind, value, level, n, weight, squares


def _check_bins(bins: Sequence[tuple[Any, ...]], scale: Scale, shares: Sequence[float]) -> None:
    pattern = _RANGES if scale in ORDERED else _LEVELS
    kinds = "".join(kind[0] for kind, *_ in bins)
    _require(bool(pattern.fullmatch(kinds)) and (scale != "null" or kinds == "m"), "bins are absent or out of order")
    ends = [(kind, value) for kind, value, *_ in bins if kind in ("range", "point")]
    ascending = all(low == high if kind == "point" else low < high for (_, low), (kind, high) in pairwise(ends))
    _require(ascending and (not ends or ends[-1][1] == math.inf), "the edges do not ascend to an open end")
    named = [(value, level) for kind, value, level, *_ in bins if kind in ("level", "special")]
    _require(len(set(named)) == len(named), "a value has two bins")
    weights = [weight for *_, weight, _ in bins]
    total = math.fsum(weights)
    agree = total > 0 and all(math.isclose(w / total, s, rel_tol=1e-9) for w, s in zip(weights, shares, strict=True))
    _require(agree, "the shares do not agree with the counts")

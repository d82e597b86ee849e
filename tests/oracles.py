"""What each metric should be: by its textbook definition in exact fractions, and by scikit-learn or SciPy.

An oracle takes the metric's input columns as lists, then the weights, then the metric's own options.
"""

import math
from collections import Counter
from fractions import Fraction
from itertools import pairwise, permutations

import numpy as np
import retrieval_oracles
from scipy import stats
from sklearn import metrics as sk
from support import EDGES, REFERENCE_SCORES

from plmetrics.core.registry import REGISTRY


def expected(oracles, use, frame, weight=None):
    """The oracle's value, once thresholds and `pos_label` have been turned into plain labels."""
    task = REGISTRY[use.name].task
    options = {key: value for key, value in use.options.items() if key != "kernel"}
    inputs = [frame.select(name).rows() if isinstance(name, tuple) else frame[name].to_list() for name in use.inputs]

    def per_row(value):
        return frame[value].to_list() if isinstance(value, str) else [value] * frame.height

    if options.pop("lower_is_positive", False):
        inputs[1], sign = [-score for score in inputs[1]], -1
    else:
        sign = 1
    if (label := options.pop("pos_label", None)) is not None:
        inputs[0] = [int(y == label) for y in inputs[0]]
        if task == "classification" and "threshold" not in options:
            inputs[1] = [int(p == label) for p in inputs[1]]
    if "threshold" in options:
        inputs[1] = [int(s >= sign * t) for s, t in zip(inputs[1], per_row(options.pop("threshold")), strict=True)]
    options |= {cell: per_row(options[cell]) for cell in CELLS if cell in options}
    for name in REGISTRY[use.name].columns:
        given = options[name]
        options[name] = {k: per_row(v) for k, v in given.items()} if isinstance(given, dict) else per_row(given)
    if "matrix" in options:
        options["matrix"] = {cell: per_row(value) for cell, value in options["matrix"].items()}
    weights = per_row(weight or 1)
    if oracles is EXACT:
        weights = list(map(Fraction, weights))
        if task in ("regression", "curve"):
            inputs = [list(map(Fraction, column)) for column in inputs]
        if task == "ranking" and "labels" in options:
            return _over_classes(oracles[use.name], *inputs, weights, **options)
    return oracles[use.name](*inputs, weights, **options)


def _rows(*columns):
    return list(zip(*columns, strict=True))


def _over(top, bottom):
    return top / bottom if bottom else None


def _mean(values, w):
    return sum(value * k for value, k in _rows(values, w)) / sum(w)


def _tally(values, w):
    totals = Counter()
    for value, k in _rows(values, w):
        totals[value] += k
    return totals


CELLS = {"tp": (1, 1), "fp": (0, 1), "fn": (1, 0), "tn": (0, 0)}


def _counts(y, p, w, label=1):
    cells = _tally([(a == label, b == label) for a, b in _rows(y, p)], w)
    return {name: cells[cell] for name, cell in CELLS.items()}


def _rate(formula):
    def oracle(y, p, w, average="binary", labels=None, zero_division=None, **own):
        def rate(counts):
            try:
                return formula(**counts, **own)
            except ZeroDivisionError:
                return zero_division

        if average == "binary":
            return rate(_counts(y, p, w))
        classes = [_counts(y, p, w, label) for label in labels or {*y, *p}]
        if average == "micro":
            return rate({cell: sum(c[cell] for c in classes) for cell in CELLS})
        scored = [(rate(c) or 0, c["tp"] + c["fn"]) for c in classes if rate(c) is not None or c["tp"] + c["fn"]]
        support = sum(size for _, size in scored)
        if average == "weighted" and (support or zero_division is None):
            return _over(sum(value * size for value, size in scored), support)
        return _over(sum(value for value, _ in scored), len(scored))

    return oracle


def _accuracy(y, p, w, labels=None):
    return _mean([a == b for a, b in _rows(y, p)], w)


def _balanced_accuracy(y, p, w, labels=None):
    hits, sizes = _tally(_rows(y, p), w), _tally(y, w)
    return sum(hits[label, label] / size for label, size in sizes.items()) / len(sizes)


def _mcc(y, p, w, labels=None):
    actual, predicted, n = _tally(y, w), _tally(p, w), sum(w)
    top = _accuracy(y, p, w) - sum(actual[k] * predicted[k] for k in actual) / n**2
    left, right = (1 - sum((size / n) ** 2 for size in side.values()) for side in (actual, predicted))
    return _over(top, math.sqrt(left * right))


def _kappa(y, p, w, labels=None, penalty=None):
    def cost(a, b):
        if penalty is None:
            return a != b
        distance = abs(labels.index(a) - labels.index(b)) if labels else abs(a - b)
        return distance if penalty == "linear" else distance**2

    chance = sum(cost(a, b) * i * j for a, i in _tally(y, w).items() for b, j in _tally(p, w).items()) / sum(w) ** 2
    return 1 - _mean([cost(a, b) for a, b in _rows(y, p)], w) / chance if chance else None


def _money(y, p, w, matrix=None, **cells):
    matrix = matrix or {CELLS[name]: values for name, values in cells.items()}
    return sum(k * Fraction(matrix[a, b][i]) for i, (a, b, k) in enumerate(_rows(y, p, w)) if (a, b) in matrix)


def _roc_auc(y, s, w):
    cells = _tally(_rows(y, s), w)
    positives, negatives = ([(score, k) for (label, score), k in cells.items() if label == side] for side in (1, 0))
    wins = sum(i * j * ((a > b) + (a >= b)) for a, i in positives for b, j in negatives)
    return _over(wins, 2 * sum(k for _, k in positives) * sum(k for _, k in negatives))


def _gini(y, s, w):
    area = _roc_auc(y, s, w)
    return None if area is None else 2 * area - 1


def _average_precision(y, s, w):
    rows, found = _tally(s, w), _tally(s, [k * label for label, k in _rows(y, w)])

    def precision(cut):
        return sum(k for score, k in found.items() if score >= cut) / sum(k for x, k in rows.items() if x >= cut)

    return _over(sum(k * precision(score) for score, k in found.items()), sum(found.values()))


def _points(y, s, w):
    """(tp, fp) with nothing flagged, and then at each distinct score from the top."""
    cells, points = _tally(_rows(y, s), w), [(0, 0)]
    for score in sorted(set(s), reverse=True):
        points.append((points[-1][0] + cells[1, score], points[-1][1] + cells[0, score]))
    return points


def _of_points(formula, needs_negatives=False):
    def oracle(y, s, w, **own):
        points = _points(y, s, w)
        positives, negatives = points[-1]
        return (
            formula(points, positives, negatives, **own) if positives and (negatives or not needs_negatives) else None
        )

    return oracle


def _pr_trapezoid(points, positives, _):
    curve = [(0, 1), *((tp / positives, tp / (tp + fp)) for tp, fp in points[1:])]
    return sum((x1 - x0) * (y0 + y1) / 2 for (x0, y0), (x1, y1) in pairwise(curve))


def _lift(points, positives, negatives, share):
    gains = [(float((tp + fp) / (positives + negatives)), float(tp / positives)) for tp, fp in points]
    return float(np.interp(share, *zip(*gains, strict=True))) / share


def _over_classes(oracle, y, rows, w, labels, average="macro", multi_class="ovr", **own):
    if average == "micro":
        flat = [(int(a == label), x, k) for a, row, k in _rows(y, rows, w) for label, x in _rows(labels, row)]
        return oracle(*zip(*flat, strict=True), **own)
    sizes, parts = _tally(y, w), []
    for j, label in enumerate(labels):
        rivals = [[other] for other in labels if other != label and sizes[other]] if multi_class == "ovo" else [labels]
        for rival in rivals if sizes[label] else []:
            kept = [(int(a == label), row[j], k) for a, row, k in _rows(y, rows, w) if a == label or a in rival]
            size = sizes[label] + (sizes[rival[0]] if multi_class == "ovo" else 0)
            parts.append((oracle(*zip(*kept, strict=True), **own), size if average == "weighted" else 1))
    parts = [part for part in parts if part[0] is not None]
    return _mean(*zip(*parts, strict=True)) if parts else None


def _log_loss(y, s, w, eps=2**-52, labels=None):
    given = [x[labels.index(label)] if labels else x if label else 1 - x for label, x in _rows(y, s)]
    return _mean([-math.log(min(max(x, eps), 1 - eps)) for x in given], w)


def _top_k(y, s, w, k, labels=None):
    """The mean over every order in which ties could be broken."""

    def hit(label, x):
        at, x = (labels.index(label), x) if labels else (int(label), (1 - x, x))
        orders = list(permutations(range(len(x))))
        return Fraction(sum(at in sorted(order, key=lambda j: -x[j])[:k] for order in orders), len(orders))

    return _mean([hit(label, x) for label, x in _rows(y, s)], w)


def _brier(y, s, w, labels=None):
    if labels is None:
        return _mse(y, s, w)
    return sum(_mse([int(a == label) for a in y], [row[j] for row in s], w) for j, label in enumerate(labels))


def _likeliest(y, s, labels):
    return ([int(labels[row.index(max(row))] == a) for a, row in _rows(y, s)], list(map(max, s))) if labels else (y, s)


def _places(s, w, bins, strategy):
    mass = _tally(s, w)

    def place(x):
        if strategy == "uniform":
            return sum(x > k / bins for k in range(1, bins))
        return bins * sum(k for other, k in mass.items() if other < x) // sum(w)

    return list(map(place, s))


def _spiegelhalter(y, s, w, labels=None):
    rows = [(a, Fraction(x), k) for a, x, k in _rows(*_likeliest(y, s, labels), w)]
    # As first published: the Brier score less its expectation, over its standard deviation.
    excess = sum(k * ((a - p) ** 2 - p * (1 - p)) for a, p, k in rows)
    variance = sum(k * p * (1 - p) * (1 - 2 * p) ** 2 for _, p, k in rows)
    return float(excess) / math.sqrt(variance) if variance else math.inf if excess else None


def _spiegelhalter_p(*data, **options):
    z = _spiegelhalter(*data, **options)
    return None if z is None else math.erfc(abs(z) / math.sqrt(2))


def _hosmer_lemeshow(y, s, w, bins=10, strategy="quantile", labels=None, fitted=None):
    """Pearson's sum over both outcomes of each bin. With `fitted`, its p-value."""
    y, s = _likeliest(y, s, labels)
    places, parts = _places(s, w, bins, strategy), []
    for place in set(places):
        rows = [(a, Fraction(x), k) for a, x, k, own in _rows(y, s, w, places) if own == place]
        seen, due = (sum(row[i] * row[2] for row in rows) for i in (0, 1))
        if 0 < due < (size := sum(k for *_, k in rows)):
            parts.append(float((seen - due) ** 2 / due + (seen - due) ** 2 / (size - due)))
        elif seen != due:
            parts.append(math.inf)
    if fitted is None:
        return sum(parts) if parts else None
    return stats.chi2.sf(sum(parts), len(parts) - 2 * fitted) if len(parts) > 2 * fitted else None


def _calibration_error(y, s, w, bins=10, strategy="uniform", labels=None):
    y, s = _likeliest(y, s, labels)
    gaps = _tally(_places(s, w, bins, strategy), [k * (Fraction(x) - a) for a, x, k in _rows(y, s, w)])
    return sum(map(abs, gaps.values())) / sum(w)


def _adjusted_rand(y, p, w):
    cells, rows, columns = (sum(k * (k - 1) for k in _tally(side, w).values()) for side in (_rows(y, p), y, p))
    pairs = sum(w) * (sum(w) - 1)
    if cells < 0 or not pairs:
        return None
    value = _over(cells - rows * columns / pairs, (rows + columns) / 2 - rows * columns / pairs)
    return value and max(value, -1)


def _v_measure(y, p, w, beta=1):
    joint, rows, columns = (
        -sum(k / sum(w) * math.log(k / sum(w)) for k in _tally(side, w).values()) for side in (_rows(y, p), y, p)
    )
    if not rows or not columns:
        return None if rows == columns else 0
    homogeneity, completeness = 1 - (joint - columns) / rows, 1 - (joint - rows) / columns
    return _over((1 + beta) * homogeneity * completeness, beta * homogeneity + completeness) or 0


def _loss(of_row):
    return lambda y, p, w, **own: _mean([of_row(a, b, **own) for a, b in _rows(y, p)], w)


_mse, _mae = _loss(lambda y, p: (y - Fraction(p)) ** 2), _loss(lambda y, p: abs(y - p))


def _median(values, w):
    """The middle of the interval that minimises Σ w |value − m|."""
    mass = _tally(values, w)
    loss = {m: sum(k * abs(value - m) for value, k in mass.items()) for m in mass}
    best = [m for m in mass if loss[m] == min(loss.values())]
    return (min(best) + max(best)) / 2


def _covariance(x, y, w):
    return _mean([a * b for a, b in _rows(x, y)], w) - _mean(x, w) * _mean(y, w)


def _pearson(x, y, w):
    top, bottom = _covariance(x, y, w), _covariance(x, x, w) * _covariance(y, y, w)
    return math.sqrt(top**2 / bottom) * (-1 if top < 0 else 1) if bottom else None


def _mid_ranks(values, w):
    mass = _tally(values, w)
    rank = {value: sum(k for other, k in mass.items() if other < value) + mass[value] / 2 for value in mass}
    return [rank[value] for value in values]


def _r2(y, p, w):
    variance = _covariance(y, y, w)
    return 1 - _mse(y, p, w) / variance if variance else None


def _observed_expected(y, p, w):
    share = _over(_mean(y, w), _mean(p, w))
    return share if share is None or share >= 0 else None


def _standard_error(y, p, w, ddof=2):
    return math.sqrt(_mse(y, p, w) * sum(w) / (sum(w) - ddof)) if sum(w) > ddof else None


def _area(x, y, w):
    if len(set(x)) < 2:
        return None
    first, last = ([b for a, b in _rows(x, y) if a == end] for end in (min(x), max(x)))
    sign = 1 if (max(last), min(last)) >= (max(first), min(first)) else -1
    points = sorted(_rows(x, y), key=lambda point: (point[0], sign * point[1]))
    return sum((x1 - x0) * (y0 + y1) / 2 for (x0, y0), (x1, y1) in pairwise(points))


def _stability_index(values, w):
    def shares(values, w):
        bins = _tally([sum(value > edge for edge in EDGES) for value in values], w)
        return [bins[i] / sum(w) or 1e-4 for i in range(len(EDGES) + 1)]

    reference = shares(REFERENCE_SCORES, [1] * len(REFERENCE_SCORES))
    return sum((a - b) * math.log(a / b) for a, b in _rows(shares(values, w), reference))


def _fbeta(tp, fp, fn, tn, beta):
    square = Fraction(beta) ** 2
    return (1 + square) * tp / ((1 + square) * tp + square * fn + fp)


def _scaled(y, p, w, scale, power):
    errors = [abs(a - b) ** power / Fraction(s) for a, b, s in _rows(y, p, scale) if s]
    return _mean(errors, w) ** (1 / power) if all(scale) else None


def _winkler(y, low, high, alpha):
    return high - low + 2 / alpha * ((low - y) * (y < low) + (y - high) * (y > high))


def _quantile_scores(y, w, quantiles):
    scores = [[2 * ((a <= b) - q) * (b - a) for a, b in _rows(y, p)] for q, p in quantiles.items()]
    return sum(_mean(one, w) for one in scores) / len(scores)


def _deviance(y, p, power):
    """Twice the integral of (y − t) / t^power, from the prediction to the observed value."""

    def integral(k):
        return math.log(y / p) if k == -1 else ((max(y, 0) if power else y) ** (k + 1) - p ** (k + 1)) / (k + 1)

    return 2 * ((y and y * integral(-power)) - integral(1 - power))


def _normalized_gini(y, p, w):
    def lorenz(by):
        """The area between the diagonal and the curve, before its axes are scaled to 1."""
        area = height = 0
        for value in sorted(set(by)):
            tied = [(a, k) for a, k, b in _rows(y, w, by) if b == value]
            rise = sum(a * k for a, k in tied)
            area, height = area + sum(k for _, k in tied) * (height + rise / 2), height + rise
        return sum(w) * height / 2 - area

    return _over(lorenz(p), lorenz(y))


def _pass_at_k(correct, w, k):
    n, wrong = sum(w), sum(times for right, times in _rows(correct, w) if not right)
    return 1 - math.prod(max(wrong - i, 0) / (n - i) for i in range(k)) if n >= k else None


EXACT = {
    **retrieval_oracles.EXACT,
    "mean": lambda value, w: _mean(map(Fraction, value), w),
    "pass_at_k": _pass_at_k,
    "true_positives": lambda *data: _counts(*data)["tp"],
    "false_positives": lambda *data: _counts(*data)["fp"],
    "false_negatives": lambda *data: _counts(*data)["fn"],
    "true_negatives": lambda *data: _counts(*data)["tn"],
    "confusion_counts": _counts,
    "precision": _rate(lambda tp, fp, fn, tn: tp / (tp + fp)),
    **dict.fromkeys(["recall", "tpr"], _rate(lambda tp, fp, fn, tn: tp / (tp + fn))),
    **dict.fromkeys(["specificity", "tnr"], _rate(lambda tp, fp, fn, tn: tn / (tn + fp))),
    "fpr": _rate(lambda tp, fp, fn, tn: 1 - tn / (tn + fp)),
    "fnr": _rate(lambda tp, fp, fn, tn: 1 - tp / (tp + fn)),
    "npv": _rate(lambda tp, fp, fn, tn: tn / (tn + fn)),
    "f1": _rate(lambda **counts: _fbeta(**counts, beta=1)),
    "fbeta": _rate(_fbeta),
    "youden_j": _rate(lambda tp, fp, fn, tn: tp / (tp + fn) + tn / (tn + fp) - 1),
    "selection_rate": _rate(lambda tp, fp, fn, tn: (tp + fp) / (tp + fp + fn + tn)),
    "prevalence": _rate(lambda tp, fp, fn, tn: (tp + fn) / (tp + fp + fn + tn)),
    "accuracy": _accuracy,
    "jaccard": _rate(lambda tp, fp, fn, tn: tp / (tp + fp + fn)),
    **dict.fromkeys(["error_rate", "hamming_loss"], lambda *data, **options: 1 - _accuracy(*data)),
    "balanced_accuracy": _balanced_accuracy,
    "mcc": _mcc,
    "cohen_kappa": _kappa,
    "profit": _money,
    "detection_cost": _money,
    "roc_auc": _roc_auc,
    "gini": _gini,
    "average_precision": _average_precision,
    "log_loss": _log_loss,
    "brier": _brier,
    "top_k_accuracy": _top_k,
    "calibration_error": _calibration_error,
    "spiegelhalter_z": _spiegelhalter,
    "spiegelhalter_p": _spiegelhalter_p,
    "hosmer_lemeshow": _hosmer_lemeshow,
    "hosmer_lemeshow_p": lambda *data, fitted=False, **options: _hosmer_lemeshow(*data, fitted=fitted, **options),
    "pr_auc_trapezoid": _of_points(_pr_trapezoid),
    "ks": _of_points(lambda points, p, n: max(abs(tp / p - fp / n) for tp, fp in points), needs_negatives=True),
    "recall_at_fpr": _of_points(
        lambda points, p, n, fpr: max(tp / p for tp, fp in points if fp / n <= Fraction(str(fpr))), needs_negatives=True
    ),
    "recall_at_precision": _of_points(
        lambda points, p, n, precision: max(tp / p for tp, fp in points if tp >= (tp + fp) * Fraction(str(precision)))
    ),
    "lift_at": _of_points(_lift),
    "adjusted_rand": _adjusted_rand,
    "normalized_mutual_info": _v_measure,
    "v_measure": _v_measure,
    "mse": _mse,
    "rmse": lambda *data: math.sqrt(_mse(*data)),
    "mae": _mae,
    "sse": lambda y, p, w, half=False: _mse(y, p, w) * sum(w) / (1 + half),
    "residual_standard_error": _standard_error,
    "median_absolute_error": lambda y, p, w: _median([abs(a - b) for a, b in _rows(y, p)], w),
    "median_squared_error": lambda y, p, w: _median([(a - b) ** 2 for a, b in _rows(y, p)], w),
    "max_error": lambda y, p, w: max(abs(a - b) for a, b in _rows(y, p)),
    "bias": lambda y, p, w: _mean(p, w) - _mean(y, w),
    "observed_expected": _observed_expected,
    "mape": _loss(lambda y, p: 0 if y == p else abs(1 - p / y) if y else math.inf),
    "smape": _loss(lambda y, p: 0 if y == p else 2 * abs(y - p) / (abs(y) + abs(p))),
    "wape": lambda y, p, w: _over(_mae(y, p, w), _mean(map(abs, y), w)),
    "pinball": _loss(lambda y, p, quantile=0.5: max(quantile * (y - p), (1 - quantile) * (p - y))),
    "rmsle": lambda *data: math.sqrt(_loss(lambda y, p: math.log((1 + y) / (1 + p)) ** 2)(*data)),
    "tweedie_deviance": _loss(_deviance),
    "normalized_gini": _normalized_gini,
    "mase": lambda *data, scale: _scaled(*data, scale, 1),
    "rmsse": lambda *data, scale: _scaled(*data, scale, 2),
    "interval_coverage": lambda y, w, lower, upper: _mean([a <= b <= c for a, b, c in _rows(lower, y, upper)], w),
    "interval_score": lambda y, w, lower, upper, level: _mean(
        [_winkler(*r, 1 - level) for r in _rows(y, lower, upper)], w
    ),
    "weighted_interval_score": _quantile_scores,
    "r2": _r2,
    "pearson": _pearson,
    "spearman": lambda y, p, w: _pearson(_mid_ranks(y, w), _mid_ranks(p, w), w),
    "auc": _area,
    "stability_index": _stability_index,
}


def _weighted(function, *dropped):
    def oracle(y, p, w, **options):
        return function(y, p, sample_weight=w, **{k: v for k, v in options.items() if k not in dropped})

    return oracle


def _repeated(function):
    """For what takes no weights, or reads them otherwise. They must be whole."""
    return lambda y, p, w, **options: function(np.repeat(y, w), np.repeat(p, w), **options)


def _two_classes(oracle):
    """For what the library has for two classes alone. It gives no value for more."""
    return lambda *data, **options: NotImplemented if "labels" in options else oracle(*data, **options)


def _sk_roc_auc(y, s, w, **options):
    if "labels" in options:
        options.setdefault("multi_class", "ovr")
    return sk.roc_auc_score(np.repeat(y, w), np.repeat(s, w, axis=0), **options)


def _sk_average_precision(y, s, w, labels=None, multi_class="ovr", **options):
    return (
        sk.average_precision_score(y, np.array(s), sample_weight=w, **options)
        if multi_class == "ovr"
        else NotImplemented
    )


def _sk_rate(function):
    # NaN is how scikit-learn skips a class whose rate is undefined.
    return lambda y, p, w, zero_division=np.nan, **o: function(y, p, sample_weight=w, zero_division=zero_division, **o)


def _sk_kappa(y, p, w, labels=None, penalty=None):
    if penalty and not labels:
        labels = range(min(*y, *p), max(*y, *p) + 1)
    return sk.cohen_kappa_score(y, p, labels=labels, weights=penalty, sample_weight=w)


def _sk_counts(y, p, w):
    return dict(zip(["tn", "fp", "fn", "tp"], sk.confusion_matrix(y, p, sample_weight=w).ravel(), strict=True))


LIBRARIES = {
    "ndcg": retrieval_oracles.sk_ndcg,
    "confusion_counts": _sk_counts,
    "precision": _sk_rate(sk.precision_score),
    "recall": _sk_rate(sk.recall_score),
    "f1": _sk_rate(sk.f1_score),
    "hamming_loss": _weighted(sk.hamming_loss, "labels"),
    "fbeta": _sk_rate(sk.fbeta_score),
    "accuracy": _weighted(sk.accuracy_score, "labels"),
    "error_rate": _weighted(sk.zero_one_loss, "labels"),
    "balanced_accuracy": _weighted(sk.balanced_accuracy_score, "labels"),
    "mcc": _weighted(sk.matthews_corrcoef, "labels"),
    "cohen_kappa": _sk_kappa,
    "roc_auc": _sk_roc_auc,
    "gini": _two_classes(_repeated(lambda y, s: stats.somersd(y, s).statistic)),
    "ks": _two_classes(_repeated(lambda y, s: stats.ks_2samp(s[y == 1], s[y == 0]).statistic)),
    "pr_auc_trapezoid": _two_classes(_repeated(lambda y, s: sk.auc(*sk.precision_recall_curve(y, s)[1::-1]))),
    "adjusted_rand": _repeated(sk.adjusted_rand_score),
    "normalized_mutual_info": _repeated(sk.normalized_mutual_info_score),
    "v_measure": _repeated(sk.v_measure_score),
    "average_precision": _sk_average_precision,
    "log_loss": lambda y, s, w, eps=0, **o: sk.log_loss(y, np.clip(s, eps, 1 - eps), sample_weight=w, **o),
    "brier": _weighted(sk.brier_score_loss),
    "mse": _weighted(sk.mean_squared_error),
    "rmse": _weighted(sk.root_mean_squared_error),
    "mae": _weighted(sk.mean_absolute_error),
    "median_absolute_error": _repeated(sk.median_absolute_error),
    "max_error": _repeated(sk.max_error),
    "mape": _weighted(sk.mean_absolute_percentage_error),
    "pinball": lambda y, p, w, quantile=0.5: sk.mean_pinball_loss(y, p, sample_weight=w, alpha=quantile),
    "rmsle": _weighted(sk.root_mean_squared_log_error),
    "tweedie_deviance": _weighted(sk.mean_tweedie_deviance),
    "r2": _weighted(sk.r2_score),
    "pearson": _repeated(lambda y, p: stats.pearsonr(y, p).statistic),
    "spearman": _repeated(lambda y, p: stats.spearmanr(y, p).statistic),
}

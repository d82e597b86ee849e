"""What each metric should be: by its textbook definition in exact fractions, and by scikit-learn or SciPy.

An oracle takes the metric's input columns as lists, then the weights, then the metric's own options.
"""

import math
from collections import Counter
from fractions import Fraction
from itertools import pairwise

import numpy as np
from scipy import stats
from sklearn import metrics as sk
from support import EDGES, REFERENCE_SCORES

from plmetrics.core.registry import REGISTRY


def expected(oracles, use, frame, weight=None):
    """The oracle's value, once thresholds and `pos_label` have been turned into plain labels."""
    task = REGISTRY[use.name].task
    options = {key: value for key, value in use.options.items() if key != "kernel"}
    inputs = [frame[name].to_list() for name in use.inputs]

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
    if "matrix" in options:
        options["matrix"] = {cell: per_row(value) for cell, value in options["matrix"].items()}
    weights = per_row(weight or 1)
    if oracles is EXACT:
        weights = list(map(Fraction, weights))
        if task in ("regression", "curve"):
            inputs = [list(map(Fraction, column)) for column in inputs]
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


def _log_loss(y, s, w, eps=2**-52):
    return _mean([-math.log(min(max(x if label else 1 - x, eps), 1 - eps)) for label, x in _rows(y, s)], w)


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


EXACT = {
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
    "accuracy": _accuracy,
    "error_rate": lambda *data, **options: 1 - _accuracy(*data),
    "balanced_accuracy": _balanced_accuracy,
    "mcc": _mcc,
    "cohen_kappa": _kappa,
    "profit": _money,
    "detection_cost": _money,
    "roc_auc": _roc_auc,
    "gini": _gini,
    "average_precision": _average_precision,
    "log_loss": _log_loss,
    "brier": _mse,
    "mse": _mse,
    "rmse": lambda *data: math.sqrt(_mse(*data)),
    "mae": _mae,
    "sse": lambda y, p, w, half=False: _mse(y, p, w) * sum(w) / (1 + half),
    "residual_standard_error": _standard_error,
    "median_absolute_error": lambda y, p, w: _median([abs(a - b) for a, b in _rows(y, p)], w),
    "median_squared_error": lambda y, p, w: _median([(a - b) ** 2 for a, b in _rows(y, p)], w),
    "max_error": lambda y, p, w: max(abs(a - b) for a, b in _rows(y, p)),
    "bias": lambda y, p, w: _mean(p, w) - _mean(y, w),
    "mape": _loss(lambda y, p: 0 if y == p else abs(1 - p / y) if y else math.inf),
    "smape": _loss(lambda y, p: 0 if y == p else 2 * abs(y - p) / (abs(y) + abs(p))),
    "wape": lambda y, p, w: _over(_mae(y, p, w), _mean(map(abs, y), w)),
    "pinball": _loss(lambda y, p, quantile=0.5: max(quantile * (y - p), (1 - quantile) * (p - y))),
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
    return lambda y, p, w: function(np.repeat(y, w), np.repeat(p, w))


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
    "confusion_counts": _sk_counts,
    "precision": _sk_rate(sk.precision_score),
    "recall": _sk_rate(sk.recall_score),
    "f1": _sk_rate(sk.f1_score),
    "fbeta": _sk_rate(sk.fbeta_score),
    "accuracy": _weighted(sk.accuracy_score, "labels"),
    "error_rate": _weighted(sk.zero_one_loss, "labels"),
    "balanced_accuracy": _weighted(sk.balanced_accuracy_score, "labels"),
    "mcc": _weighted(sk.matthews_corrcoef, "labels"),
    "cohen_kappa": _sk_kappa,
    "roc_auc": _weighted(sk.roc_auc_score),
    "gini": _repeated(lambda y, s: stats.somersd(y, s).statistic),
    "average_precision": _weighted(sk.average_precision_score),
    "log_loss": lambda y, s, w, eps=0: sk.log_loss(y, np.clip(s, eps, 1 - eps), sample_weight=w),
    "brier": _weighted(sk.brier_score_loss),
    "mse": _weighted(sk.mean_squared_error),
    "rmse": _weighted(sk.root_mean_squared_error),
    "mae": _weighted(sk.mean_absolute_error),
    "median_absolute_error": _repeated(sk.median_absolute_error),
    "max_error": _repeated(sk.max_error),
    "mape": _weighted(sk.mean_absolute_percentage_error),
    "pinball": lambda y, p, w, quantile=0.5: sk.mean_pinball_loss(y, p, sample_weight=w, alpha=quantile),
    "r2": _weighted(sk.r2_score),
    "pearson": _repeated(lambda y, p: stats.pearsonr(y, p).statistic),
    "spearman": _repeated(lambda y, p: stats.spearmanr(y, p).statistic),
}

"""Evaluate and monitor predictive models inside Polars query plans."""

from plmetrics.core.reference import Reference
from plmetrics.core.spec import metric
from plmetrics.metrics.agreement import accuracy, balanced_accuracy, cohen_kappa, error_rate, mcc
from plmetrics.metrics.counts import (
    confusion_counts,
    false_negatives,
    false_positives,
    true_negatives,
    true_positives,
)
from plmetrics.metrics.curves import auc
from plmetrics.metrics.drift import stability_band, stability_index
from plmetrics.metrics.money import detection_cost, profit
from plmetrics.metrics.probability import brier, log_loss
from plmetrics.metrics.ranking import average_precision, gini, roc_auc, roc_grade
from plmetrics.metrics.rates import (
    f1,
    fbeta,
    fnr,
    fpr,
    npv,
    precision,
    recall,
    specificity,
    tnr,
    tpr,
    youden_j,
)
from plmetrics.metrics.regression import (
    bias,
    mae,
    mape,
    max_error,
    median_absolute_error,
    median_squared_error,
    mse,
    pearson,
    pinball,
    r2,
    residual,
    residual_standard_error,
    rmse,
    smape,
    spearman,
    sse,
    wape,
)
from plmetrics.namespace import Eval
from plmetrics.namespace import install as _install

__version__ = "0.1.0"

__all__ = [
    "Eval",
    "Reference",
    "accuracy",
    "auc",
    "average_precision",
    "balanced_accuracy",
    "bias",
    "brier",
    "cohen_kappa",
    "confusion_counts",
    "detection_cost",
    "error_rate",
    "f1",
    "false_negatives",
    "false_positives",
    "fbeta",
    "fnr",
    "fpr",
    "gini",
    "log_loss",
    "mae",
    "mape",
    "max_error",
    "mcc",
    "median_absolute_error",
    "median_squared_error",
    "metric",
    "mse",
    "npv",
    "pearson",
    "pinball",
    "precision",
    "profit",
    "r2",
    "recall",
    "residual",
    "residual_standard_error",
    "rmse",
    "roc_auc",
    "roc_grade",
    "smape",
    "spearman",
    "specificity",
    "sse",
    "stability_band",
    "stability_index",
    "tnr",
    "tpr",
    "true_negatives",
    "true_positives",
    "wape",
    "youden_j",
]

_install()

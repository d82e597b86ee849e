"""Every public name. `plmetrics` loads this on first use."""

import plmetrics.plot as plot
from plmetrics.batch.run import FilesResult, evaluate_files
from plmetrics.core.spec import metric
from plmetrics.drift.reference import Reference
from plmetrics.files.scan import scan
from plmetrics.metrics.agreement import accuracy, balanced_accuracy, cohen_kappa, error_rate, mcc
from plmetrics.metrics.calibration import calibration_error
from plmetrics.metrics.clustering import adjusted_rand, normalized_mutual_info, v_measure
from plmetrics.metrics.counts import (
    confusion_counts,
    false_negatives,
    false_positives,
    true_negatives,
    true_positives,
)
from plmetrics.metrics.curves import auc
from plmetrics.metrics.custom import define_metric
from plmetrics.metrics.drift import stability_band, stability_index
from plmetrics.metrics.money import detection_cost, profit
from plmetrics.metrics.probability import brier, log_loss
from plmetrics.metrics.ranking import (
    average_precision,
    gini,
    ks,
    lift_at,
    pr_auc_trapezoid,
    recall_at_fpr,
    recall_at_precision,
    roc_auc,
    roc_grade,
)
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
from plmetrics.monitor.verdict import Verdict
from plmetrics.namespace import Eval
from plmetrics.query import sql
from plmetrics.reports.check import check
from plmetrics.reports.one_off import report
from plmetrics.splits import cv, folds, holdout, kfold, leave_one_out, out_of_time
from plmetrics.states.state import State

__all__ = [
    "Eval",
    "FilesResult",
    "Reference",
    "State",
    "Verdict",
    "accuracy",
    "adjusted_rand",
    "auc",
    "average_precision",
    "balanced_accuracy",
    "bias",
    "brier",
    "calibration_error",
    "check",
    "cohen_kappa",
    "confusion_counts",
    "cv",
    "define_metric",
    "detection_cost",
    "error_rate",
    "evaluate_files",
    "f1",
    "false_negatives",
    "false_positives",
    "fbeta",
    "fnr",
    "folds",
    "fpr",
    "gini",
    "holdout",
    "kfold",
    "ks",
    "leave_one_out",
    "lift_at",
    "log_loss",
    "mae",
    "mape",
    "max_error",
    "mcc",
    "median_absolute_error",
    "median_squared_error",
    "metric",
    "mse",
    "normalized_mutual_info",
    "npv",
    "out_of_time",
    "pearson",
    "pinball",
    "plot",
    "pr_auc_trapezoid",
    "precision",
    "profit",
    "r2",
    "recall",
    "recall_at_fpr",
    "recall_at_precision",
    "report",
    "residual",
    "residual_standard_error",
    "rmse",
    "roc_auc",
    "roc_grade",
    "scan",
    "smape",
    "spearman",
    "specificity",
    "sql",
    "sse",
    "stability_band",
    "stability_index",
    "tnr",
    "tpr",
    "true_negatives",
    "true_positives",
    "v_measure",
    "wape",
    "youden_j",
]

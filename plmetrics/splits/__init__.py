"""Experiment design: labelling rows with their part or fold, and checking the result."""

from plmetrics.splits.pairs import cv, folds
from plmetrics.splits.shuffled import holdout, kfold, leave_one_out
from plmetrics.splits.windows import out_of_time

__all__ = ["cv", "folds", "holdout", "kfold", "leave_one_out", "out_of_time"]

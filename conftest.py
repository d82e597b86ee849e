"""Settings shared by the tests and the docstring examples."""

import gc

import polars as pl
import pytest
from hypothesis import HealthCheck, settings

import plmetrics as pm
import plmetrics.api
from plmetrics.core.registry import BUILT_IN, REGISTRY
from plmetrics.core.reuse import forget

pytest_plugins = ["stores"]

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _names_for_examples(doctest_namespace):
    doctest_namespace.update(pl=pl, pm=pm)


@pytest.fixture(autouse=True)
def _forget_own_metrics():
    yield
    REGISTRY.clear()
    REGISTRY.update(BUILT_IN)


@pytest.fixture(autouse=True)
def _forget_plans():
    """A plan that is reused would keep a method that another test has patched."""
    forget()


def pytest_sessionstart():
    """Searching the libraries and thousands of collected tests for garbage, again and again, costs much of the run."""
    gc.disable()


def pytest_collection_finish():
    gc.freeze()
    gc.enable()

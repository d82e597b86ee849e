"""The deviances and the normalised Gini, beyond the laws that every metric obeys."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk
from support import log

import plmetrics as pm


@pytest.mark.parametrize("power", [-1.5, 0, 1, 1.5, 2, 3])
@pytest.mark.parametrize(("y", "p"), [(0.5, 3), (0, 3), (-2, 3), (2, 0), (2, -1)])
def test_tweedie_has_scikit_learns_values_and_domains(power, y, p):
    rows = pl.DataFrame({"y": [y, 4], "p": [p, 1], "w": [0.25, 1]}, strict=False)
    deviance = pm.tweedie_deviance("y", "p", power=power, weight="w")
    try:
        wanted = sk.mean_tweedie_deviance(rows["y"], rows["p"], power=power, sample_weight=rows["w"])
    except ValueError:
        with pytest.raises(ValueError, match="outside") as caught:
            rows.eval.metrics(deviance)
        assert caught.value.column == ("p" if p <= 0 else "y")
    else:
        assert rows.select(deviance).item() == pytest.approx(wanted, rel=1e-12)


def test_a_power_must_be_given_and_have_a_distribution():
    with pytest.raises(ValueError, match="between 0 and 1"):
        pm.tweedie_deviance("y", "p", power=0.5)
    with pytest.raises(TypeError, match="power"):
        pm.tweedie_deviance("y", "p")
    for name, power in (("neg_mean_poisson_deviance", 1), ("gamma_deviance", 2)):
        with pytest.raises(ValueError, match=f"'tweedie_deviance', with power={power}"):
            pm.metric(name)


def test_normalized_gini_of_two_classes_is_twice_the_auc_less_one():
    rows = log().head(101)
    wanted = 2 * sk.roc_auc_score(rows["label"], rows["score"], sample_weight=rows["weight"]) - 1
    assert rows.select(pm.normalized_gini("label", "score", weight="weight")).item() == pytest.approx(wanted)


def test_normalized_gini_of_a_constant_a_perfect_and_a_reversed_model():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"y": rng.poisson(0.3, 500) * rng.gamma(2, 900, 500), "w": rng.random(500)}).sort("y")
    models = {"constant": 0.1, "perfect": "y", "reversed": -pl.col("y")}
    found = rows.select(**{name: pm.normalized_gini("y", p, weight="w") for name, p in models.items()})
    assert found.row(0) == (0, 1, -1)

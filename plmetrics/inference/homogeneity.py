"""Whether two samples' counts differ by more than chance, and the stability index that chance alone gives.

Arrays have a column for each bin. Those of `counts` and `squares` have two rows: current, then reference.
"""

from __future__ import annotations

import numpy as np
import polars as pl

from plmetrics.kernels.groups import Array

_RESULT = pl.Struct({"p_value": pl.Float64, "expected_index": pl.Float64})

# A bin is sparse if the smaller side expects fewer rows than this in it, and well filled from `_FILLED` on.
_SPARSE, _FILLED = 2.0, 10.0
# A chi-square of four standard errors.
_CLEAR = 16.0
# From this Poisson mean on, a series stands in for the sum over counts.
_LARGE_MEAN, _LARGEST_COUNT = 20.0, 60


def chance(bins: pl.Expr, epsilon: float, *, frequency: bool) -> pl.Expr:
    """A struct of `p_value` and `expected_index`, from each comparison's list of bins, in order.

    A bin is a struct of `weight`, `squares`, the same with `_reference`, and the flags `kept` (a level that
    the reference has) and `other` (the bin of the levels that it pooled).
    """

    def call(lists: pl.Series) -> pl.Series:
        found = np.full((2, len(lists)), np.nan)
        flat = lists.explode(empty_as_null=False).struct.unnest()
        weights = flat.select("weight", "weight_reference").to_numpy().T
        squares = weights if frequency else flat.select("squares", "squares_reference").to_numpy().T
        group = np.repeat(np.arange(len(lists)), lists.list.len().to_numpy())
        with np.errstate(all="ignore"):
            # On this scale a side's weights add up to its effective size.
            scale = _totals(group, weights) / _totals(group, squares)
            counts, squares = weights * scale, squares * scale * scale
            valid = np.isfinite(_totals(group, counts + squares)).all(axis=0) & (scale > 0).all(axis=0)
            if (used := valid & (counts.sum(axis=0) > 0)).any():
                places, group = np.unique(group[used], return_inverse=True)
                counts, squares = counts.compress(used, axis=1), squares.compress(used, axis=1)
                kept, other = (flat[name].to_numpy()[used] for name in ("kept", "other"))
                found[0, places] = _p_value(group, counts, squares, kept, other)
                found[1, places] = _expected_index(group, counts, squares, epsilon)
        return pl.DataFrame({"p_value": found[0], "expected_index": found[1]}, nan_to_null=True).to_struct()

    return bins.map_batches(call, _RESULT, is_elementwise=True)


def _sums(group: Array, values: Array, size: int = 0) -> Array:
    return np.stack([np.bincount(group, side, size) for side in values])


def _totals(group: Array, values: Array) -> Array:
    return _sums(group, values).take(group, axis=1)


def _merged(group: Array, pool: Array, counts: Array, squares: Array) -> tuple[Array, Array, Array]:
    """Add up the bins of a group that have the same `pool`, a whole number from -1 on."""
    width = int(pool.max(initial=0)) + 2
    codes, place = np.unique(group * width + pool.astype(np.int64) + 1, return_inverse=True)
    return codes // width, _sums(place, counts), _sums(place, squares)


def _null(group: Array, counts: Array, squares: Array) -> tuple[Array, Array]:
    """Each bin's share if nothing moved, and each side's effective size given the weights in that bin."""
    sizes, both = _totals(group, counts), counts.sum(axis=0)
    return both / sizes.sum(axis=0), sizes * both / squares.sum(axis=0)


def _expected_rows(group: Array, counts: Array, squares: Array) -> Array:
    share, sizes = _null(group, counts, squares)
    # Rounding keeps the order of summing, and the scale of the weights, from deciding a tie.
    rows: Array = (share * sizes.min(axis=0)).round(9)
    return rows


def _p_value(group: Array, counts: Array, squares: Array, kept: Array, other: Array) -> Array:
    from scipy import special

    size = int(group[-1]) + 1
    # Levels that only just kept their bins were lucky in the reference, so they fall back on healthy data.
    # They count as part of `other`, unless they have clearly risen, which that luck cannot explain.
    lightest = np.full(size, np.inf)
    np.minimum.at(lightest, group[kept], counts[1, kept])
    cut = lightest[group]
    lucky = kept & (np.bincount(group, other)[group] > 0) & (counts[1] < (cut + 3 * np.sqrt(cut) + 3).round(9) - 1e-6)
    sizes = _totals(group, counts)
    rising = lucky & (counts[0] / sizes[0] > counts[1] / sizes[1])
    lucky[rising] = _exact(sizes[:, rising], counts[:, rising], squares[:, rising])[0] < _CLEAR
    pool = np.where(lucky | other, -1, np.arange(len(group)))
    statistic, df = _pooled_test(*_merged(group, pool, counts, squares), size)
    return np.where(df > 0, special.chdtrc(df, np.maximum(statistic, 0)), 1.0)


def _pooled_test(group: Array, counts: Array, squares: Array, size: int) -> Array:
    """Each group's chi-square and degrees of freedom. Pools follow from both sides' sum, so they favour neither."""
    rows = _expected_rows(group, counts, squares)
    sparse = rows < _SPARSE
    # Whole numbers, so that no group's running sum depends on the groups before it.
    steps = np.where(sparse, rows * 1e9, 0).round().astype(np.int64)
    before = np.cumsum(steps) - steps
    run = (before - before[np.searchsorted(group, group)]) // int(2e9 * _SPARSE)
    pool = np.where(sparse, run, len(group) + np.arange(len(group)))
    group, counts, squares = _merged(group, pool, counts, squares)
    rare = _expected_rows(group, counts, squares) < _SPARSE
    rest = ~rare & (_totals(group, counts * ~rare) > 0).all(axis=0)
    common = _chi_square(group[rest], counts.compress(rest, axis=1), squares.compress(rest, axis=1), size)
    found: Array = common + _exact(*(_sums(group, values, size) for values in (counts, counts * rare, squares * rare)))
    return found


def _exact(sizes: Array, counts: Array, squares: Array) -> Array:
    """A binomial test of how rare rows split between the sides, as a chi-square with one degree of freedom."""
    from scipy import special

    rows = counts * counts.sum(axis=0) / squares.sum(axis=0)
    tails = np.where(rows > 0, special.betainc(rows, rows[::-1] + 1, sizes / sizes.sum(axis=0)), 1.0)
    statistic = special.chdtri(1, np.clip(2 * tails.min(axis=0), 1e-300, 1))
    return np.stack([statistic, counts.sum(axis=0) > 0])


def _chi_square(group: Array, counts: Array, squares: Array, size: int) -> Array:
    """Pearson's statistic, with each bin's variance following the weights in it."""
    from scipy import special

    totals = _totals(group, counts)
    share, sizes = _null(group, counts, squares)
    # A side whose own weights in a bin are the heavier ones is that much noisier there.
    variance = share * np.fmax(1 / sizes, squares / counts / totals).sum(axis=0)
    gap = counts[0] / totals[0] - counts[1] / totals[1]
    raw, lean, norm = _sums(group, np.stack([gap * gap, gap * share, share * share]) / variance, size)
    # Shares add up to one, so the part of the gaps that is in proportion to them is no evidence.
    # It shows that one side's total was off, and so its variances. With equal weights it is zero.
    tilt = np.where(norm > 0, lean / norm, 0)
    statistic = (raw - lean * tilt) / (1 + np.abs(tilt))
    # Pearson's tail is too heavy in thin bins, most of all if a small reference's quantiles cut them.
    expected = share * totals
    deviance, pearson, thin = _sums(
        group,
        np.stack(
            [
                2 * special.kl_div(counts, expected).sum(axis=0),
                ((counts - expected) ** 2 / expected).sum(axis=0),
                np.minimum(_expected_rows(group, counts, squares), counts.min(axis=0).round(9)) < _FILLED,
            ]
        ),
        size,
    )
    statistic = statistic * np.where(thin > 0, np.clip(np.nan_to_num(deviance / pearson), 0, 1), 1)
    return np.stack([statistic, np.maximum(np.bincount(group, minlength=size) - 1, 0)])


def _expected_index(group: Array, counts: Array, squares: Array, epsilon: float) -> Array:
    """The mean of Σ (a − b) ln(a / b), from Poisson counts with the binomial's variance."""
    share, sizes = _null(group, counts, squares)
    means = share * sizes
    level, log, joint = np.stack([share, share]), np.log(share) - 0.5 / means, (1 + 0.5 / means) / sizes
    small = means < _LARGE_MEAN
    mean, size = means[small], sizes[small]
    mass, moments = np.exp(-mean), np.zeros((3, len(mean)))
    for count in range(_LARGEST_COUNT):
        value = count / size if count else np.full(len(mean), epsilon)
        logarithm = np.log(value)
        moments += mass * np.stack([value, logarithm, value * logarithm])
        mass = mass * mean / (count + 1)
    level[small], log[small], joint[small] = moments[0], moments[1], moments[2] - moments[0] * moments[1]
    parts = joint.sum(axis=0) + (level[0] - level[1]) * (log[0] - log[1])
    return np.bincount(group, np.maximum(parts * (1 - share), 0))

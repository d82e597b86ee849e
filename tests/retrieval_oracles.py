"""The metrics of one query by their definitions: on one order of its items, and as the exact mean over ties."""

import math
from fractions import Fraction
from itertools import groupby, permutations, product

import numpy as np
from sklearn.metrics import ndcg_score


def _dcg(grades, gain):
    return sum((g if gain == "linear" else 2**g - 1) / math.log2(i + 2) for i, g in enumerate(grades) if g > 0)


def _relevant(every, k, denominator):
    count = sum(g > 0 for g in every)
    return min(count, k) if k and denominator == "capped" else count


def _hits(top):
    return [i + 1 for i, g in enumerate(top) if g > 0]


OF_ONE_ORDER = {
    "ndcg": lambda top, every, k, gain="linear": _dcg(top, gain) / _dcg(sorted(every)[::-1][:k], gain),
    "reciprocal_rank": lambda top, every, k: Fraction(1, _hits(top)[0]) if _hits(top) else 0,
    "hit_rate_at_k": lambda top, every, k: int(bool(_hits(top))),
    "precision_at_k": lambda top, every, k, denominator="k": Fraction(
        len(_hits(top)), k if k and denominator == "k" else len(top) or 1
    ),
    "recall_at_k": lambda top, every, k, denominator=None: Fraction(len(_hits(top)), _relevant(every, k, denominator)),
    "average_precision_at_k": lambda top, every, k, denominator=None: Fraction(
        sum(Fraction(i + 1, rank) for i, rank in enumerate(_hits(top))), _relevant(every, k, denominator)
    ),
}


def _ties(relevance, score):
    ranked = sorted(((s, g) for g, s in zip(relevance, score, strict=True) if s is not None), reverse=True)
    return [[g for _, g in tie] for _, tie in groupby(ranked, lambda pair: pair[0])]


def over_all_orders(name, relevance, score, k=None, **options):
    """By brute force, which only small ties allow."""
    if max(relevance) <= 0:
        return None
    orders = [[g for tie in order for g in tie] for order in product(*map(permutations, _ties(relevance, score)))]
    return sum(OF_ONE_ORDER[name](order[:k], relevance, k, **options) for order in orders) / len(orders)


def _by_drawing(name):
    """Draw each tie's items one by one, and follow the chance of each count of relevant ones drawn."""

    def oracle(relevance, score, w, k=None, zero_division=None, gain="linear", denominator="k"):
        if max(relevance) <= 0:
            return zero_division
        rank, chances, dcg, hits, precisions, first = 0, {0: Fraction(1)}, 0, 0, 0, {}
        for tie in _ties(relevance, score):
            (above,), good = chances, sum(g > 0 for g in tie)
            for left in range(len(tie), 0, -1):
                if rank == k:
                    break
                rank, before, chances = rank + 1, chances, {}
                dcg += sum(_dcg([g], gain) for g in tie) / len(tie) / math.log2(rank + 1)
                for found, chance in before.items():
                    hit = chance * Fraction(above + good - found, left)
                    hits, precisions = hits + hit, precisions + hit * (found + 1) / rank
                    first |= {} if found else {rank: hit}
                    for count, share in ((found + 1, hit), (found, chance - hit)):
                        chances |= {count: chances.get(count, 0) + share} if share else {}
            if rank == k:
                break
        return {
            "ndcg": dcg / _dcg(sorted(relevance)[::-1][:k], gain),
            "reciprocal_rank": sum(chance / place for place, chance in first.items()),
            "hit_rate_at_k": sum(first.values()),
            "precision_at_k": hits / (k if k and denominator == "k" else rank or 1),
            "recall_at_k": hits / _relevant(relevance, k, denominator),
            "average_precision_at_k": precisions / _relevant(relevance, k, denominator),
        }[name]

    return oracle


EXACT = {name: _by_drawing(name) for name in OF_ONE_ORDER}


def sk_ndcg(relevance, score, w, k=None, gain="linear", zero_division=None):
    grades = np.maximum(relevance, 0)
    return ndcg_score([grades if gain == "linear" else 2**grades - 1], [score], k=k)

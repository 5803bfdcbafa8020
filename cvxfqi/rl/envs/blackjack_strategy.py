"""Baseline blackjack policies, as `coef` over the 280 reduced features."""

from functools import cache

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.rl.envs.blackjack import DECK, Rules, add_card, should_dealer_draw

_DRAWS = list(enumerate(DECK / 52, start=1))  # each card, and its probability
_HANDS = [(total, 0) for total in range(4, 22)] + [(total, 1) for total in range(12, 22)]


def compute_basic_strategy(rules: Rules) -> Array:
    """Q* of stay, hit and, if the rules have it, double: exact for an infinite shoe."""

    @cache
    def compute_totals(total: int, soft: int) -> Array:  # the dealer's distribution; 0 is bust
        if should_dealer_draw(total, soft, rules.threshold, rules.hits_soft):
            return np.sum(
                [p * compute_totals(*add_card(total, soft, card)) for card, p in _DRAWS], 0
            )
        return np.eye(22)[total if total <= 21 else 0]

    @cache
    def compute_stay_value(total: int, dealer: int) -> float:
        holes = [(add_card(*add_card(0, 0, dealer), card), p) for card, p in _DRAWS]
        hands, probabilities = zip(*((hand, p) for hand, p in holes if hand[0] < 21), strict=True)
        final = np.average([compute_totals(*hand) for hand in hands], axis=0, weights=probabilities)
        return float(final @ np.sign(total - np.arange(22)))

    @cache
    def compute_values(total: int, soft: int, dealer: int) -> Array:
        if total > 21:
            return np.full(3, -1.0)
        outcomes = [(p, compute_values(*add_card(total, soft, card), dealer)) for card, p in _DRAWS]
        hit = sum(p * Q[:2].max() for p, Q in outcomes)
        double = sum(2 * p * Q[0] for p, Q in outcomes)
        return np.array([compute_stay_value(total, dealer), hit, double])

    Q = np.transpose([compute_values(*hand, dealer) for hand in _HANDS for dealer in range(1, 11)])
    return Q if rules.double else Q[:2]


def compute_dealer_strategy(rules: Rules) -> Array:
    """Hit exactly the hands that the dealer would."""
    hits = [should_dealer_draw(*hand, rules.threshold, rules.hits_soft) for hand in _HANDS]
    return np.outer([-1.0, 1.0], np.repeat(hits, 10))

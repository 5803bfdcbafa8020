"""Blackjack with a finite shoe, and the two variants of section 6.2.

The dealer peeks, so naturals are settled before any decision. There are no splits. A state is
a row of integers; an ace is card 1. The kernels share this file because Numba's cache
does not see edits in other files.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from cvxfqi.arrays import Array, make_generator
from cvxfqi.compilation import compile_kernel
from cvxfqi.errors import InputError
from cvxfqi.rl.fqi.transitions import Matrix, Transitions
from cvxfqi.rl.type_aliases import Seed

STAY, HIT, DOUBLE = 0, 1, 2
# Columns of a state. UNSEEN is the first of ten: how many of each card have not been shown.
TOTAL, SOFT, DEALER, FIRST_TURN, DECKS, UNSEEN = range(6)
STATE_SIZE = UNSEEN + 10
DECK = np.array([4] * 9 + [16])
HANDS = [f"hard {total}" for total in range(4, 22)] + [f"soft {total}" for total in range(12, 22)]
CARDS = ["A", *map(str, range(2, 11))]
RANGE_COUNT, RANGE_WIDTH = 17, 0.05
REDUCED_NAMES = [f"{hand} against {card}" for hand in HANDS for card in CARDS]
FULL_NAMES = [
    *HANDS,
    *(f"dealer {card}" for card in CARDS),
    *(f"fraction of {card} in range {i}" for card in CARDS for i in range(RANGE_COUNT)),
    *(f"shoe in quarter {i}" for i in (1, 2, 3)),
    "hand value",
]
ACTIVE_INDICATOR_COUNT = 13  # active at once: the hand, the dealer, ten fractions, the depth


@dataclass(frozen=True)
class Rules:
    """One task. `decks=0` is an infinite shoe; `penetration=0` shuffles before every hand."""

    decks: int = 6
    threshold: int = 17
    hits_soft: bool = False
    double: bool = False
    natural_payout: float = 1.5
    penetration: float = 0.75

    def __post_init__(self) -> None:
        if self.decks not in range(101) or self.threshold not in range(12, 21):
            raise InputError("decks must be an integer up to 100, threshold from 12 to 20")
        if not 0 <= self.penetration <= 0.75:
            raise InputError(f"penetration is {self.penetration}; it must be from 0 to 0.75")


def get_variant(name: str) -> tuple[list[Rules], Callable[[Array], Matrix]]:
    """The tasks and the feature map of the "full" or the "reduced" variant."""
    if name not in ("full", "reduced"):
        raise InputError(f"the variant is 'full' or 'reduced', not {name!r}")
    full = name == "full"
    settings = product((2, 4, 6, 8), (16, 17) if full else (15, 16, 17, 18), (False, True))
    feature_map = compute_full_features if full else compute_reduced_features
    return [Rules(*s, double=full) for s in settings], feature_map


def compute_full_features(states: Array) -> Array:
    """The 212 features FULL_NAMES, dense.

    A card's fraction of the unseen cards, over its fraction of a new shoe, falls in one of 17
    ranges of width 0.05 around 1; the outer two are open.
    """
    features = np.zeros((len(states), len(FULL_NAMES)))
    np.put_along_axis(features, _find_active_indicators(states, full=True), 1.0, axis=1)
    features[:, -1] = states[:, TOTAL]
    return features


def compute_reduced_features(states: Array) -> sparse.csr_array:
    """The 280 indicators REDUCED_NAMES of the hand and the dealer's card, sparse."""
    indices = _find_active_indicators(states, full=False)[:, 0]
    return sparse.eye_array(len(REDUCED_NAMES), format="csr")[indices]


def find_allowed_actions(states: Array) -> Array:
    """Which of stay, hit and double may be played: a double only on the first turn."""
    return np.column_stack([np.ones((len(states), 2), bool), states[:, FIRST_TURN] > 0])


def play_randomly(rules: Rules, episodes: int, rng: Seed = None) -> Transitions:
    """The decisions of a player who picks uniformly among the allowed actions."""
    if episodes < 1:
        raise InputError(f"episodes is {episodes}; it must be at least 1")
    # A hand has at most 20 decisions. Pages of zeros that are never written cost no memory.
    log = np.zeros((20 * episodes, STATE_SIZE + 2), np.int64)
    *_, n = _simulate(rules, np.zeros((len(REDUCED_NAMES), 3)), np.zeros(3), episodes, rng, log)
    states, actions, rewards = log[:n, :STATE_SIZE], log[:n, -2], log[:n, -1]
    next_states = np.roll(states, -1, axis=0)
    return Transitions(states, actions, rewards, next_states, next_states[:, FIRST_TURN] > 0)


def simulate_house_edge(
    rules: Rules, coef: Array, intercept: ArrayLike = 0.0, hands: int = 2_000_000, rng: Seed = None
) -> tuple[float, float]:
    """The mean loss per hand in percent of the first bet, and its standard error.

    The player is greedy in features . coef[a] + intercept[a], for a in stay, hit and perhaps
    double. The width of coef, 212 or 280, says which features.
    """
    coef = np.asarray(coef, float)
    if coef.shape not in product((2, 3), (len(FULL_NAMES), len(REDUCED_NAMES))) or hands < 1:
        raise InputError(f"coef has shape {coef.shape}: it needs (2 or 3, 212 or 280), hands >= 1")
    weights, offsets = np.zeros((coef.shape[1], 3)), np.full(3, -np.inf)
    weights[:, : len(coef)], offsets[: len(coef)] = coef.T, intercept
    total, squares, _ = _simulate(rules, weights, offsets, hands, rng, np.zeros((0, 0), np.int64))
    mean = total / hands
    return -100 * mean, 100 * float(np.sqrt((squares / hands - mean**2) / hands))


def _simulate(
    rules: Rules, weights: Array, offsets: Array, hands: int, rng: Seed, log: Array
) -> tuple[float, float, int]:
    shoe = np.repeat(np.arange(1, 11), DECK * max(int(rules.decks), 1))
    cut = min(int(rules.penetration * len(shoe)), len(shoe) - 26)  # a hand never runs out of cards
    options = int(rules.decks), cut, int(rules.threshold), bool(rules.hits_soft), bool(rules.double)
    payout = float(rules.natural_payout)
    return _play_hands(shoe, options, payout, weights, offsets, hands, make_generator(rng), log)


def _find_active_indicators(states: Array, full: bool) -> Array:
    states = np.ascontiguousarray(states, np.int64)
    if states.ndim != 2 or states.shape[1] != STATE_SIZE:
        raise InputError(f"blackjack states have {STATE_SIZE} columns, not shape {states.shape}")
    active = np.zeros((len(states), ACTIVE_INDICATOR_COUNT), np.int64)
    _write_all_indicators(states, full, active)
    return active


@compile_kernel
def _write_all_indicators(states: Array, full: bool, active: Array) -> None:
    for i in range(len(states)):
        _write_indicators(states[i], full, active[i])


@partial(compile_kernel, inline="always", error_model="numpy")
def _write_indicators(state: Array, full: bool, active: Array) -> int:
    """Write the indices of the indicators that are 1 into `active`, and return their count."""
    hand = state[TOTAL] - 4 + 10 * state[SOFT]
    if not full:
        active[0] = 10 * hand + state[DEALER] - 1
        return 1
    active[0], active[1] = hand, 28 + state[DEALER] - 1
    unseen = 0
    for card in range(10):
        unseen += state[UNSEEN + card]
    for card in range(10):
        ratio = 52 * state[UNSEEN + card] / (DECK[card] * unseen)
        range_index = int((ratio - 1) * (1 / RANGE_WIDTH) + RANGE_COUNT / 2)
        active[2 + card] = 38 + RANGE_COUNT * card + min(max(range_index, 0), RANGE_COUNT - 1)
    active[12] = 38 + RANGE_COUNT * 10 + min(int(4 - unseen / (13 * max(state[DECKS], 1))), 2)
    return ACTIVE_INDICATOR_COUNT


@partial(compile_kernel, inline="always")
def add_card(total: int, soft: int, card: int) -> tuple[int, int]:
    """A hand's best total, and whether an ace counts 11 in it, after one more card."""
    hard = total - 10 * soft + card
    soft = int(((soft == 1) | (card == 1)) & (hard <= 11))
    return hard + 10 * soft, soft


@partial(compile_kernel, inline="always")
def should_dealer_draw(total: int, soft: int, threshold: int, hits_soft: bool) -> bool:
    """Return whether total < threshold, or <= for a soft hand if the dealer hits those."""
    return total < threshold + (soft if hits_soft else 0)


@partial(compile_kernel, error_model="numpy")
def _play_hands(
    shoe: Array,
    options: tuple[int, int, int, bool, bool],
    natural_payout: float,
    weights: Array,
    offsets: Array,
    hands: int,
    rng: np.random.Generator,
    log: Array,
) -> tuple[float, float, int]:
    """Sum and sum of squares of the winnings. If `log` has rows, play at random and fill it."""
    decks, cut, threshold, hits_soft, may_double = options
    state, active = np.zeros(STATE_SIZE, np.int64), np.zeros(ACTIVE_INDICATOR_COUNT, np.int64)
    state[DECKS] = decks
    full, finite = len(weights) != 280, int(decks > 0)

    def deal(dealt: int) -> tuple[int, int]:  # one step of a Fisher-Yates shuffle
        index = dealt + int(rng.random() * (len(shoe) - dealt))
        card = shoe[index]
        shoe[index], shoe[dealt] = shoe[dealt], card
        state[UNSEEN + card - 1] -= finite
        return card, dealt + finite

    dealt, step_count, winnings, squares = len(shoe), 0, 0.0, 0.0
    for _ in range(hands):
        if dealt > cut:
            dealt = 0
            for card in range(10):
                state[UNSEEN + card] = DECK[card] * max(decks, 1)
        total = soft = dealer = dealer_soft = 0
        for _ in range(2):
            card, dealt = deal(dealt)
            total, soft = add_card(total, soft, card)
            hole, dealt = deal(dealt)
            dealer, dealer_soft = add_card(dealer, dealer_soft, hole)
        state[DEALER] = dealer - 10 * dealer_soft - hole
        if total == 21 or dealer == 21:
            reward = 0.0 if total == dealer else natural_payout if total == 21 else -1.0
        else:
            state[UNSEEN + hole - 1] += finite  # face down while the player decides
            state[FIRST_TURN], action = 1, HIT
            while action == HIT and total <= 21:
                state[TOTAL], state[SOFT] = total, soft
                action_count = 3 if may_double and state[FIRST_TURN] else 2
                if len(log):
                    action = int(rng.random() * action_count)
                    for column in range(STATE_SIZE):
                        log[step_count, column] = state[column]
                    log[step_count, -2] = action
                    step_count += 1
                else:
                    value = float(total if full else 0)
                    stay = offsets[STAY] + value * weights[-1, STAY]
                    hit = offsets[HIT] + value * weights[-1, HIT]
                    double = offsets[DOUBLE] + value * weights[-1, DOUBLE]
                    for i in range(_write_indicators(state, full, active)):
                        stay += weights[active[i], STAY]
                        hit += weights[active[i], HIT]
                        double += weights[active[i], DOUBLE]
                    action = HIT if hit > stay else STAY
                    if action_count == 3 and double > max(stay, hit):
                        action = DOUBLE
                if action != STAY:
                    card, dealt = deal(dealt)
                    total, soft = add_card(total, soft, card)
                state[FIRST_TURN] = 0
            state[UNSEEN + hole - 1] -= finite
            while total <= 21 and should_dealer_draw(dealer, dealer_soft, threshold, hits_soft):
                card, dealt = deal(dealt)
                dealer, dealer_soft = add_card(dealer, dealer_soft, card)
            outcome = -1 if total > 21 else 1 if dealer > 21 else np.sign(total - dealer)
            reward = outcome * (2.0 if action == DOUBLE else 1.0)
            if len(log):
                log[step_count - 1, -1] = reward
        winnings += reward
        squares += reward**2
    return winnings, squares, step_count

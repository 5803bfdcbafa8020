"""The blackjack simulator against published house edges and hit/stand values.

DIR holds hit_stand_values_infinite_s17.csv, the value table of Rein Halbersma's
github.com/rhalbersma/doctrina: a row per hand (H4, ..., S21), and a column per dealer card
(2, ..., T, A).
"""

import argparse
from pathlib import Path

from cvxfqi.rl.envs.blackjack import REDUCED_NAMES, Rules, simulate_house_edge
from cvxfqi.rl.envs.blackjack_strategy import compute_basic_strategy, compute_dealer_strategy
from cvxfqi.tables import read_table

HANDS = 200_000_000
CASES = [  # decks (0: infinite), hits soft 17, double, strategy, house edge in percent
    (0, False, False, compute_basic_strategy, 2.42),
    (0, True, False, compute_basic_strategy, 2.643),
    (0, False, True, compute_basic_strategy, 1.087),
    (0, True, True, compute_basic_strategy, 1.303),
    (0, False, False, compute_dealer_strategy, 5.675),
    (0, True, False, compute_dealer_strategy, 5.892),
    (6, True, True, compute_basic_strategy, 1.184),
    (6, True, False, compute_basic_strategy, 2.565),
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, required=True, metavar="DIR")
table = read_table(parser.parse_args().data / "hit_stand_values_infinite_s17.csv")

print(
    "| Decks | Soft 17 | Strategy | Expected | Simulated | Standard error "
    "| Difference in standard errors |"
)
print("|---|---|---|---|---|---|---|")
for seed, (decks, hits_soft, double, strategy, expected) in enumerate(CASES):
    rules = Rules(decks, hits_soft=hits_soft, double=double, penetration=0)
    edge, error = simulate_house_edge(rules, strategy(rules), hands=HANDS, rng=seed)
    name = "basic strategy" if strategy is compute_basic_strategy else "mimic the dealer"
    name += ", with doubles" * double
    print(
        f"| {decks or 'infinite'} | {'hits' if hits_soft else 'stands'} | {name} | {expected} "
        f"| {edge:.3f} | {error:.3f} | {(edge - expected) / error:+.1f} |"
    )

computed = dict(zip(REDUCED_NAMES, compute_basic_strategy(Rules(0)).max(axis=0), strict=True))
differences = []
for column in table.names[1:]:
    # His dealer does not peek, so his values include the losses to a natural.
    card, natural = {"T": ("10", 1 / 13), "A": ("A", 4 / 13)}.get(column, (column, 0))
    for hand, value in zip(table.read_labels("hand"), table.read_numbers(column), strict=True):
        if hand != "BJ":
            name = f"{'hard' if hand[0] == 'H' else 'soft'} {hand[1:]} against {card}"
            differences.append(abs((1 - natural) * computed[name] - natural - value))
print(f"\nLargest difference from Halbersma's {len(differences)} values: {max(differences):.1e}.")

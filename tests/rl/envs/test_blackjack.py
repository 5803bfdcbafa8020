import numpy as np
import pytest

from cvxfqi.errors import InputError
from cvxfqi.rl.envs import blackjack as game
from cvxfqi.rl.envs.blackjack import Rules
from cvxfqi.rl.envs.blackjack_strategy import compute_basic_strategy, compute_dealer_strategy

# House edges in percent: Halbersma's doctrina, Hoppe's blackjack, and exact recursion.
PUBLISHED = [
    (Rules(0), compute_basic_strategy, 2.42),
    (Rules(0, natural_payout=1), compute_basic_strategy, 4.676),
    (Rules(0, hits_soft=True, double=True), compute_basic_strategy, 1.303),
    (Rules(0, hits_soft=True), compute_dealer_strategy, 5.892),
    (Rules(6, hits_soft=True, double=True, penetration=0), compute_basic_strategy, 1.184),
]


@pytest.mark.parametrize(("rules", "strategy", "published"), PUBLISHED)
def test_simulated_edges_match_the_published_ones(rules, strategy, published):
    edge, error = game.simulate_house_edge(rules, strategy(rules), hands=8_000_000, rng=0)
    assert error < 0.04
    assert abs(edge - published) < 3 * error


def test_recursion_matches_published_values():
    values = dict(
        zip(game.REDUCED_NAMES, compute_basic_strategy(Rules(0)).max(axis=0), strict=True)
    )
    actual = [
        values[name] for name in ("hard 4 against 2", "hard 9 against 7", "soft 20 against 9")
    ]
    np.testing.assert_allclose(actual, [-0.1149, 0.1719, 0.7584], atol=5e-5)


@pytest.mark.parametrize(("name", "count", "d"), [("full", 16, 212), ("reduced", 32, 280)])
def test_variants_have_the_papers_sizes(name, count, d):
    tasks, features = game.get_variant(name)
    batch = game.play_randomly(tasks[0], 3000, rng=0)
    assert len(set(tasks)) == count
    assert features(batch.states).shape == (len(batch), d)
    assert np.abs(batch.rewards).max() == (2 if name == "full" else 1)


def test_full_features_match_their_names():
    unseen = [4, 0, 4, 4, 4, 4, 4, 4, 4, 20]  # 52 of 104 cards: no twos, a quarter more tens
    (row,) = game.compute_full_features(np.array([[18, 1, 1, 1, 2, *unseen]]))
    central_ranges = {f"fraction of {card} in range 8": 1 for card in "A3456789"}
    assert {game.FULL_NAMES[j]: row[j] for j in np.flatnonzero(row)} == central_ranges | {
        "soft 18": 1,
        "dealer A": 1,
        "fraction of 2 in range 0": 1,
        "fraction of 10 in range 13": 1,
        "shoe in quarter 3": 1,
        "hand value": 18,
    }


def test_log_follows_the_rules_and_hides_the_hole_card():
    batch = game.play_randomly(Rules(2, double=True, penetration=0), 3000, rng=0)
    first = batch.states[:, game.FIRST_TURN] == 1
    assert (batch.states[first, game.UNSEEN :].sum(axis=1) == 104 - 3).all()
    assert first[batch.actions == game.DOUBLE].all()
    nonterminal = ~batch.terminated
    assert (batch.actions[nonterminal] == game.HIT).all() and not batch.rewards[nonterminal].any()
    drawn = (batch.states - batch.next_states)[nonterminal, game.UNSEEN :]
    hard = [
        s[nonterminal, game.TOTAL] - 10 * s[nonterminal, game.SOFT]
        for s in (batch.states, batch.next_states)
    ]
    np.testing.assert_array_equal(drawn @ np.arange(1, 11), hard[1] - hard[0])


def test_simulator_reads_full_features_as_the_feature_map_does():
    rules, coef = Rules(2), np.zeros((2, 212))
    coef[game.STAY, -1] = 1  # stay if the hand's value is above 16.5
    expected = game.simulate_house_edge(rules, compute_dealer_strategy(rules), hands=20_000, rng=0)
    assert game.simulate_house_edge(rules, coef, [0, 16.5], hands=20_000, rng=0) == expected
    coef[:] = 0
    coef[game.HIT, : len(game.HANDS)] = [int(hand[5:]) < 17 for hand in game.HANDS]
    assert game.simulate_house_edge(rules, coef, hands=20_000, rng=0) == expected


def test_invalid_settings_are_refused():
    with pytest.raises(InputError, match="penetration"):
        Rules(penetration=1)
    with pytest.raises(InputError, match="212 or 280"):
        game.simulate_house_edge(Rules(), np.zeros((2, 5)))
    with pytest.raises(InputError, match="episodes"):
        game.play_randomly(Rules(), 0)

import itertools

import numpy as np
import pytest

from cvxfqi.rl.envs.deep_sea import deep_sea
from cvxfqi.rl.envs.hub import START_ACTIONS, Hub
from cvxfqi.rl.envs.lock import Lock, amplifier, cube, lock, twin
from cvxfqi.rl.exploration import Simulator, completeness_error

SIGNS = [np.array(signs) for signs in itertools.product((-1.0, 1.0), repeat=2)]
LOCK_ACTIONS = list(itertools.product((0, 1), SIGNS))


def search_best_return(mdp, actions, state, h=0):
    """The best return, by trying every sequence of actions."""
    if h == mdp.horizon:
        return 0.0
    steps = (mdp.step(h, state, action, None) for action in actions(h, state))
    return max(
        reward + search_best_return(mdp, actions, next_state, h + 1) for next_state, reward in steps
    )


@pytest.mark.parametrize(
    "mdp", [deep_sea(6, 0), lock(6, 0), cube(4, 0), amplifier(6, 0), twin(6, 0), Hub(5)]
)
def test_environments_are_complete_in_any_basis(mdp):
    assert completeness_error(mdp.rotated(0, 100), 0).max() < 1e-9


@pytest.mark.parametrize(
    ("mdp", "actions", "starts"),
    [
        (deep_sea(6, 0), lambda h, s: (0, 1), [0]),
        (Hub(2), lambda h, s: SIGNS if h else START_ACTIONS[s], "ABC"),
        (
            Lock(4, 2, 2, 0, gain=4, duplicate=True),
            lambda h, s: LOCK_ACTIONS,
            [np.array([z, 0.3, -0.8]) for z in (0, 2)],
        ),
    ],
)
def test_optimal_values_match_exhaustive_search(mdp, actions, starts):
    for start in starts:
        assert mdp.optimal_value(start) == pytest.approx(
            search_best_return(mdp, actions, start), abs=1e-13
        )


def test_lock_oracles_match_enumeration():
    mdp, rng = Lock(3, 2, 2, 0, gain=4).rotated(0, 10), np.random.default_rng(0)
    corners = [np.append(z, x) for z in (0, 1) for x in SIGNS]
    features = np.array([[mdp.feature(1, s, a) for a in LOCK_ACTIONS] for s in corners])
    for theta in rng.normal(size=(20, mdp.dimension)):
        values = (features @ theta).max(axis=1)
        assert mdp.feature_set(1)(theta) @ theta == pytest.approx(values.max())
        assert mdp.values(1, corners, theta) == pytest.approx(values)
        assert Simulator.values(mdp, 1, corners, theta) == pytest.approx(values)


def test_change_of_basis_has_requested_condition_number():
    mdp = deep_sea(3, 0).rotated(0, 1e3)
    assert np.linalg.cond(mdp.feature_set(2)) == pytest.approx(1e3)

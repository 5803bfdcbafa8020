"""Exploration under linear Bellman completeness, for deterministic dynamics."""

from cvxfqi.rl.exploration.assumptions import (
    NotCompleteError,
    NotDeterministicError,
    completeness_error,
)
from cvxfqi.rl.exploration.baselines import epsilon_greedy_lsvi, rlsvi
from cvxfqi.rl.exploration.design import Design
from cvxfqi.rl.exploration.loop import Run
from cvxfqi.rl.exploration.null_space import null_space_lsvi
from cvxfqi.rl.exploration.schedule import published_schedule
from cvxfqi.rl.exploration.simulator import Episode, Simulator
from cvxfqi.rl.exploration.tabular import FiniteHorizonMDP

__all__ = [
    "Design",
    "Episode",
    "FiniteHorizonMDP",
    "NotCompleteError",
    "NotDeterministicError",
    "Run",
    "Simulator",
    "completeness_error",
    "epsilon_greedy_lsvi",
    "null_space_lsvi",
    "published_schedule",
    "rlsvi",
]

"""Multi-task fitted Q-iteration (Calandriello, Lazaric and Restelli, NIPS 2014)."""

from cvxfqi.rl.fqi.audit import Audit
from cvxfqi.rl.fqi.collecting import collect
from cvxfqi.rl.fqi.evaluation import PolicyEstimate, evaluate_policy
from cvxfqi.rl.fqi.logs import from_table
from cvxfqi.rl.fqi.loop import Step, fitted_q
from cvxfqi.rl.fqi.policy_selection import PolicySelection, select_policy
from cvxfqi.rl.fqi.q_function import ConvergenceWarning, QFunction
from cvxfqi.rl.fqi.theory import theorem_lam
from cvxfqi.rl.fqi.transitions import GenerativeModel, Transitions

__all__ = [
    "Audit",
    "ConvergenceWarning",
    "GenerativeModel",
    "PolicyEstimate",
    "PolicySelection",
    "QFunction",
    "Step",
    "Transitions",
    "collect",
    "evaluate_policy",
    "fitted_q",
    "from_table",
    "select_policy",
    "theorem_lam",
]

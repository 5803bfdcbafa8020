"""A workload's description, and the data that it generates."""

from dataclasses import dataclass, fields, replace

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

import cvxfqi as fq
from cvxfqi.rl.envs import blackjack
from cvxfqi.rl.envs.chain_walk import ChainWalk
from validation.speed.job import GROUP_SIZE, Job
from validation.speed.ours import make_penalty, make_problem

FOLD_COUNT = 5
GROUPED_PENALTIES = ("group lasso", "sparse group", "overlapping groups")
# These have no lam_max, or it takes a solve; their lam is a fraction of the lasso's.
PENALTIES_WITHOUT_LAM_MAX = ("non-negative lasso", "elastic net", "ridge", "fused")
CONSTRAINTS = ("non-negative", "box", "bounded")


@dataclass(frozen=True)
class Workload:
    """Gaussian designs with AR(1) columns, a sparse or low-rank W, and a signal-to-noise of 3."""

    penalty: str
    n: int
    d: int
    ratio: float = 0.1  # lam / lam_max, at the end of a path; or bound / the unconstrained maximum
    tasks: int = 1
    shared: bool = False
    correlation: float = 0.0
    density: float = 1.0
    loss: str = "squared"
    mode: str = "solve"
    lam_count: int = 50  # of a path
    bound_rows: int = 0
    expression: bool = False
    backend: str = "auto"

    @property
    def name(self):
        changed = [f.name for f in fields(self)[4:] if getattr(self, f.name) != f.default]
        options = [
            (key, getattr(self, key)) for key in changed if key not in ("mode", "expression")
        ]
        notes = [key if value is True else f"{key} {value}" for key, value in options]
        ratio = [] if self.penalty in CONSTRAINTS[:2] else [f"ratio {self.ratio}"]
        return ", ".join([self.penalty, f"{self.n} x {self.d}", *notes, *ratio])

    def make_job(self):
        rng = np.random.default_rng([self.n, self.d, self.tasks])
        designs = [self._draw_design(rng) for _ in range(1 if self.shared else self.tasks)]
        designs *= self.tasks if self.shared else 1
        W = self._draw_coefficients(rng)
        targets = [self._draw_targets(X @ w, rng) for X, w in zip(designs, W.T, strict=True)]
        job = Job(
            self.mode,
            self.penalty,
            self.loss,
            designs,
            [targets],
            np.ones(1),
            is_shared=self.shared,
            is_expression=self.expression,
            backend=self.backend,
            group_size=self._get_group_size(),
            options=self._draw_bound(designs[0], targets[0], rng) if self.bound_rows else {},
        )
        if self.penalty in CONSTRAINTS:
            return job
        has_lam_max = not self.expression and self.penalty not in PENALTIES_WITHOUT_LAM_MAX
        norm_job = job if has_lam_max else replace(job, penalty="lasso", is_expression=False)
        lam_max = make_problem(norm_job).lam_max()
        if self.mode not in ("path", "cross-validation"):
            return replace(job, lams=np.array([self.ratio * lam_max]))
        lams = lam_max * np.geomspace(0.99, self.ratio, self.lam_count)
        folds = rng.permutation(self.n) % FOLD_COUNT if self.mode == "cross-validation" else None
        return replace(job, targets=[targets] * len(lams), lams=lams, folds=folds)

    def _get_group_size(self):
        return GROUP_SIZE if self.penalty in GROUPED_PENALTIES and self.tasks == 1 else 1

    def _draw_design(self, rng):
        if self.density < 1:
            options = {"density": self.density, "rng": rng, "data_sampler": rng.normal}
            return sp.random_array((self.n, self.d), **options).tocsc()
        X = rng.normal(size=(self.d, self.n))
        for j in range(1, self.d if self.correlation else 0):
            X[j] = self.correlation * X[j - 1] + np.sqrt(1 - self.correlation**2) * X[j]
        return np.ascontiguousarray(X.T)

    def _draw_coefficients(self, rng):
        if self.penalty == "trace norm":
            return rng.normal(size=(self.d, 3)) @ rng.normal(size=(3, self.tasks))
        run_length = GROUP_SIZE if self.penalty == "fused" else self._get_group_size()
        run_count = max(2, min(self.n, self.d) // (10 * run_length))
        W = np.zeros((self.d, self.tasks))
        for start in run_length * rng.choice(self.d // run_length, run_count, replace=False):
            W[start : start + run_length] = rng.normal(size=self.tasks)
        return W

    def _draw_targets(self, signal, rng):
        standardised = signal / signal.std()
        match self.loss:
            case "logistic":
                return (rng.random(self.n) < expit(3 * standardised)).astype(float)
            case "poisson":
                return rng.poisson(np.exp(standardised.clip(max=4))).astype(float)
            case "huber" | "quantile":
                return 3 * standardised + rng.standard_t(3, self.n)
        return signal + signal.std() / 3 * rng.normal(size=self.n)

    def _draw_bound(self, X, y, rng):
        features = rng.normal(size=(self.bound_rows, self.d))
        largest_value = np.abs(features @ np.linalg.lstsq(X, y)[0]).max()
        return {"features": features, "bound": self.ratio * largest_value}


@dataclass(frozen=True)
class FqiRun:
    """The regression steps of one action, recorded from `fitted_q`."""

    penalty: str
    domain: str  # "chain walk", "full blackjack" or "reduced blackjack"
    size: int  # d for the chain walk, and otherwise the number of episodes
    tasks: int
    lam: float

    @property
    def name(self):
        return f"{self.penalty}, {self.domain} {self.size}, tasks {self.tasks}, lam {self.lam}"

    def make_job(self):
        job = Job("fqi", self.penalty, "squared", [], [], np.ones(1))
        data, options = self._generate_transitions()
        steps = []
        options |= {"tol": 0, "min_samples": 0, "on_step": steps.append}
        fq.rl.fitted_q(data, make_penalty(job), self.lam, **options)
        # Blackjack's other actions end the hand, so their targets never change.
        action = steps[0].action if self.domain == "chain walk" else blackjack.HIT
        problems = [step.solution.problem for step in steps if step.action == action]

        def preprocess(arrays):  # centring replaces the intercept
            return [a - a.mean(axis=0) if problems[0].intercept else a.copy() for a in arrays]

        targets = [preprocess(problem.tasks.y) for problem in problems]
        lams = np.full(len(targets), float(self.lam))
        return replace(job, designs=preprocess(problems[0].tasks.X), targets=targets, lams=lams)

    def _generate_transitions(self):
        if self.domain == "chain walk":
            environment = ChainWalk(self.size, self.penalty == "trace norm", 0)
            return environment.tasks(self.tasks, rng=0)[1], {"gamma": 0.9, "iterations": 25}
        rules, features = blackjack.get_variant(self.domain.split()[0])
        data = [blackjack.play_randomly(rules[t], self.size, t) for t in range(self.tasks)]
        is_full = self.domain == "full blackjack"
        allowed = blackjack.find_allowed_actions if is_full else None
        options = {"gamma": 1.0, "iterations": 10, "feature_map": features}
        return data, options | {"allowed": allowed, "intercept": is_full}

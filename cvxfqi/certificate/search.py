"""The search for a dual point. Nothing here is trusted: the verifier evaluates each proposal.

Proposals go from the cheapest to the sharpest. Each has a vector over samples and the terms'
subgradients. Terms take up the mismatch of these where they can; elsewhere the vector is moved.
"""

from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.certificate.bases import Bases
from cvxfqi.certificate.dependence import describe_dependence, measure_dependence
from cvxfqi.certificate.dual import Dual
from cvxfqi.certificate.factored_basis import FactoredBasis
from cvxfqi.certificate.ownership import FREE, assign_owners, find_box_entries, get_slope_limits
from cvxfqi.certificate.proposal import Proposal, compute_dual_vector, make_proposal
from cvxfqi.certificate.subgradients import (
    clean_term_dual,
    convert_multipliers,
    find_smooth_entries,
    split_gradient,
    sweep_gradient,
)
from cvxfqi.certificate.subspaces import (
    get_constraint_bases,
    get_sample_bases,
    select_constraint_rows,
)
from cvxfqi.certificate.translation import update_rows
from cvxfqi.data.workspace import Workspace
from cvxfqi.penalties.analysed import TermDual
from cvxfqi.problem.regression import Regression
from cvxfqi.proof import losses, verifier
from cvxfqi.proof.constraints import Box, FunctionalBound
from cvxfqi.proof.norms import TotalVariation
from cvxfqi.proof.rounding import Indices, Interval
from cvxfqi.proof.samples import Precision

MAX_SUPPORT_ENTRIES = 20_000_000  # of the support's design, whose SVD then takes seconds
MAX_MATCH_ROUNDS = 6  # each gains about two digits of the gap
MAX_OWNER_ROUNDS = 3  # moving the vector can make the sign of a box's slope uncertain elsewhere
DOUBLED_STEP_COUNT = 3  # of iterative refinement; each gains at least 8 digits
# A weight below this fraction of ||h X_j|| ||v / h|| is near the error of doubled precision. The
# entry then counts as unpenalised, which changes the objective by about that fraction.
NEGLIGIBLE_WEIGHT = 1e-18


class LowerBound(NamedTuple):
    """Each part's bound and its dual point. It is proved unless there is a `reason` why not."""

    values: Array
    dual: Dual | None
    reason: str = ""


class DualSearch:
    """The search around one evaluated point, at that evaluation's precision."""

    def __init__(
        self,
        problem: Regression,
        workspace: Workspace,
        statement: verifier.Problem,
        evaluation: verifier.Evaluation,
        tol: float,
    ) -> None:
        self.problem, self.workspace, self.statement = problem, workspace, statement
        self.evaluation, self.tol = evaluation, tol
        self.W, _, self.precision = evaluation.point
        self.objective = sum(evaluation.objective.center.tolist())
        self.has_rows = any(isinstance(term, FunctionalBound) for term in statement.terms)
        # What the search has seen, for the decisions to raise the precision and to refine W.
        self.latest: Proposal | None = None
        self.free_bases: dict[int, Bases] = {}
        self.has_dependence = False
        self.obstacle = ""  # why a clearly better point exists that may be hard to represent

    def generate_lower_bounds(self, given: Dual | None) -> Iterator[LowerBound]:
        """Yield bounds from a given dual point, and then from the point's own residuals."""
        samples = self.statement.samples
        if given is not None:
            start = make_proposal(samples, self.precision, 2 * samples.h * given.theta)
            yield from self._improve(start._replace(term_duals=given.term_duals))
        function, y = self.problem.loss_function, np.concatenate(self.problem.tasks.y)
        vector = compute_dual_vector(function, y, self.statement, self.evaluation)
        yield from self._improve(make_proposal(samples, self.precision, vector))

    def _improve(self, proposal: Proposal) -> Iterator[LowerBound]:
        problem, terms, G = self.problem, self.statement.terms, proposal.gradient.interval.center
        self.latest = proposal
        if len(terms) <= 1 and not self.has_rows:
            yield from self._verify(proposal._replace(term_duals=None), 0)
        if not terms or not np.isfinite(G).all():
            return
        if len(terms) > 1 and not self.has_rows and proposal.term_duals is None:
            duals, owner = sweep_gradient(problem, self.W, G)
            yield from self._verify(self._split_gradient(proposal, duals), owner)
        self.latest = proposal = self._split_gradient(proposal, proposal.term_duals)
        owners = [i for i, term in enumerate(terms) if not isinstance(term, FunctionalBound)] or [0]
        for owner in owners if len(terms) > 1 or self.has_rows else []:
            yield from self._verify(proposal, owner, prefer_rows=True)
        if self.has_rows and self.precision == Precision.COARSE and len(terms) == 1:
            radius = proposal.gradient.interval.radius
            if (np.abs(proposal.compute_mismatch()) <= radius).all():
                return  # only rounding is left, and a higher precision is cheaper than more bases
        # Scaling the vector into the dual domain costs a gap of first order in the point's error.
        # Moving it so that it meets the optimality conditions on the support costs second order.
        smooth = find_smooth_entries(problem, self.W, proposal.term_duals or ())
        if max(problem.loss.sample_counts) * smooth.sum(axis=0).max() > MAX_SUPPORT_ENTRIES:
            return
        theta = proposal.to_dual().theta
        for round_index in range(MAX_MATCH_ROUNDS):
            proposal = self._split_gradient(proposal, None) if round_index else proposal
            mismatch = np.abs(proposal.compute_mismatch()[smooth]).max(initial=0)
            proposal = self._match_subgradients(proposal, smooth)
            for owner in owners:
                yield from self._verify(proposal, owner, prefer_rows=True)
            # Subgradients are biased toward a gradient that was far from them, so repeat if the
            # point is promising.
            is_promising = (
                np.sum((proposal.to_dual().theta - theta) ** 2) < self.tol * self.objective
            )
            size = np.abs(proposal.gradient.interval.center).max()
            if not (is_promising and mismatch**2 > self.tol * size**2):
                break
        self.latest = proposal
        if self.precision == Precision.DOUBLED or not all(p.has_cost for _, p in problem.terms):
            yield from self._verify(proposal, owners[0], smooth=smooth)

    def _split_gradient(self, proposal: Proposal, duals: Sequence[TermDual] | None) -> Proposal:
        duals = duals or split_gradient(self.problem, self.W, proposal.gradient.interval.center)
        cleaned = map(clean_term_dual, self.statement.terms, duals, strict=True)
        return proposal._replace(term_duals=list(cleaned))

    def _match_subgradients(self, proposal: Proposal, entries: Array) -> Proposal:
        data, samples = self.problem.loss, proposal.samples
        for _ in range(DOUBLED_STEP_COUNT if self.precision == Precision.DOUBLED else 2):
            mismatch, steps = proposal.compute_mismatch(), []
            for design, column, mask in zip(data.designs, mismatch.T, entries.T, strict=True):
                steps.append(np.zeros(design.shape[0]))
                if mask.any():
                    factor = self.workspace.get_factor(design, np.flatnonzero(mask), "support")
                    steps[-1] = factor.project_onto_affine_set(steps[-1], -column)
            proposal = proposal.move(samples.h * np.concatenate(steps))
        return proposal

    def _verify(
        self, proposal: Proposal, owner: int, prefer_rows: bool = False, smooth: Array | None = None
    ) -> Iterator[LowerBound]:
        """Yield the bounds with `owner` taking what it can, and no term taking `smooth` entries."""
        terms, tasks = self.statement.terms, range(self.W.shape[1])
        if terms and isinstance(terms[owner], TotalVariation):  # it takes all but each task's sum
            proposal = _clear_entries(proposal, np.ones(self.W.shape, bool), [owner])
            bases = {t: self._get_bases(proposal, t, None, prefer_rows, "sum") for t in tasks}
            yield from self._verify_with_bases(proposal, owner, bases)
            return
        radius, free = proposal.gradient.interval.radius, None
        for _ in range(MAX_OWNER_ROUNDS):
            owners = self._choose_owners(proposal, owner, radius, smooth is not None)
            if isinstance(owners, int) and smooth is None:
                yield LowerBound(self._bound(proposal, owners, {}).values, proposal.to_dual())
                return
            is_free = np.broadcast_to(np.equal(owners, FREE), self.W.shape)
            if free is not None and not (is_free & ~free).any():
                return
            free = is_free if free is None else is_free | free
            entrywise = [
                i
                for i, t in enumerate(terms)
                if not isinstance(t, FunctionalBound | TotalVariation)
            ]
            proposal = _clear_entries(proposal, free, entrywise)
            free, purpose = (free, "free") if smooth is None else (free | smooth, "smooth")
            bases = {
                t: self._get_bases(proposal, t, np.flatnonzero(free[:, t]), prefer_rows, purpose)
                for t in tasks
                if free[:, t].any()
            }
            if smooth is not None and any(penalty.has_cost for _, penalty in self.problem.terms):
                # These columns are penalised, so there is no truncated answer to fall back on.
                extended = {t: each.extended for t, each in bases.items()}
                proposal, bound = self._cancel_and_bound(proposal, owners, extended)
                yield LowerBound(bound.values * bound.is_proved, proposal.to_dual())
                return
            proposal = yield from self._verify_with_bases(proposal, owners, bases)
            if not any(isinstance(term, Box) for term in terms):
                return
            radius = self._bound_spread(proposal, bases)[0]

    def _choose_owners(
        self, proposal: Proposal, owner: int, radius: Array | float, active_only: bool
    ) -> int | Indices:
        samples, terms, d = proposal.samples, self.statement.terms, len(self.W)
        negligible: Array | float = 0.0
        if self.precision == Precision.DOUBLED:
            sizes = samples.bound_task_norms(proposal.gradient.vector / samples.divisors)
            negligible = NEGLIGIBLE_WEIGHT * samples.column_norms * sizes
        elif (
            terms and isinstance(weight := getattr(terms[owner], "weights", None), float) and weight
        ):
            return owner
        masks = [
            np.greater(get_slope_limits(term, d, self.objective), negligible) for term in terms
        ]
        if terms and masks[owner].all():
            return owner
        for index, term in enumerate(terms):
            if isinstance(term, Box):
                own = proposal.term_duals[index].gradient if proposal.term_duals else 0.0
                slope = Interval(proposal.compute_mismatch() + own, 2 * radius)
                curvature = 2 * self.problem.loss.column_norms() ** 2
                masks[index] = find_box_entries(term, self.W, slope, curvature, active_only)
        return assign_owners(masks, owner, self.problem.shape)

    def _get_bases(
        self,
        proposal: Proposal,
        task: int,
        columns: Indices | None,
        prefer_rows: bool,
        purpose: str,
    ) -> Bases:
        problem, workspace, samples = self.problem, self.workspace, proposal.samples
        if prefer_rows and (bases := get_constraint_bases(problem, workspace, samples, columns)):
            return bases
        rows = select_constraint_rows(problem, proposal, task)
        return get_sample_bases(workspace, samples, task, columns, purpose, rows)

    def _verify_with_bases(
        self, proposal: Proposal, owners: int | Indices, bases: dict[int, Bases]
    ) -> Generator[LowerBound, None, Proposal]:
        """Yield the bound on the exact optimum; then, if justified, the truncated estimate."""
        self.free_bases = self.free_bases or bases
        objectives = np.broadcast_to(self.evaluation.objective.center, self.W.shape[1])
        if not self.problem.is_least_squares:  # dependence is measured by a fit of theta
            objectives = proposal.samples.sum_tasks(proposal.to_dual().theta ** 2)
        truncated, can_succeed = {}, True
        for t, each in bases.items():
            if each.extended is each.numerical:
                continue
            excess = self._compute_intercept_excess()
            self.has_dependence, allowed = True, self.tol * objectives[t]
            dependence = measure_dependence(each, proposal, t, self.W[:, t], objectives[t])
            can_succeed &= bool(
                dependence.gain + excess[t] <= allowed + self.evaluation.floor.max()
            )
            is_unprovable = dependence.gain > allowed / 2 or self.precision == Precision.DOUBLED
            if dependence.is_clearly_better:
                self.obstacle = describe_dependence(self.problem, each, t)
            elif is_unprovable and dependence.point_error <= allowed:  # W is a truncated answer
                truncated[t] = each.numerical
        # A bound along the dependent directions is costly, and useless if W is not close to it.
        extended = {t: each.extended for t, each in bases.items()}
        for chosen in [extended] * can_succeed + [extended | truncated] * bool(truncated):
            proposal, bound = self._cancel_and_bound(proposal, owners, chosen)
            tasks = [*truncated] if chosen is not extended else []
            tasks = tasks or [t for t, basis in bound.bases.items() if not basis.spans_subspace]
            reason = describe_dependence(self.problem, bases[tasks[0]], tasks[0]) if tasks else ""
            yield LowerBound(bound.values, proposal.to_dual(), reason)
        return proposal

    def _compute_intercept_excess(self) -> Array:
        """Return how much each task's loss would fall with exact intercepts."""
        samples = self.statement.samples
        sums = samples.sum_tasks(samples.h**2 * self.evaluation.residuals.center)
        return (sums / samples.h_norms) ** 2 * (samples.intercept and self.problem.is_least_squares)

    def _cancel_and_bound(
        self, proposal: Proposal, owners: int | Indices, bases: Mapping[int, FactoredBasis]
    ) -> tuple[Proposal, verifier.Bound]:
        for _ in range(DOUBLED_STEP_COUNT if self.precision == Precision.DOUBLED else 1):
            excess = np.abs(proposal.compute_mismatch()) > proposal.gradient.interval.radius
            columns = {t: basis.subspace.columns for t, basis in bases.items()}
            if any(each is None or excess[each, t].any() for t, each in columns.items()):
                proposal = proposal.cancel_mismatch(bases)
        return proposal, self._bound(proposal, owners, bases)

    def _bound(
        self, proposal: Proposal, owners: int | Indices, bases: Mapping[int, FactoredBasis]
    ) -> verifier.Bound:
        if isinstance(loss := self.statement.loss, losses.ElementwiseLoss):
            proposal = proposal.enter_domain(loss, bases, self.tol)
        if self.has_rows:  # an oracle may have returned more rows since the last translation
            self.statement = update_rows(self.problem, self.statement)
        terms, duals = self.statement.terms, proposal.term_duals
        multipliers = [
            convert_multipliers(term, duals[i]) if duals else None for i, term in enumerate(terms)
        ]
        verified = {t: basis.verified for t, basis in bases.items()}
        dual = verifier.DualPoint(proposal.gradient, multipliers, owners, verified)
        return verifier.bound_optimum(self.statement, self.evaluation, dual)

    def _bound_spread(self, proposal: Proposal, bases: Mapping[int, Bases]) -> tuple[Array, Array]:
        """Return the slopes' radius after the verifier's corrections, and their norms."""
        radius = proposal.gradient.interval.radius + np.zeros(self.W.shape)
        steps, zeros = np.zeros(self.W.shape[1]), np.zeros(len(self.W))
        for t, each in bases.items():
            steps[t] = each.numerical.verified.bound_correction(Interval(zeros, radius[:, t]))
            radius[:, t] += steps[t] * each.numerical.subspace.influence
        return radius, steps

    def estimate_rounding_effect(self) -> Array:
        """Return roughly how much of each task's gap a higher precision could remove."""
        objectives = self.evaluation.objective.center
        if self.latest is None or self.has_dependence or not self.problem.is_least_squares:
            return np.full(self.W.shape[1], np.inf)
        radius, steps = self._bound_spread(self.latest, self.free_bases)
        effect = steps**2
        for t, each in self.free_bases.items():
            for index, rows, _, scale in each.numerical.subspace.constraints:
                bound = getattr(self.statement.terms[index], "bound", 0.0)
                effect[t] += steps[t] * scale * bound * np.sqrt(len(rows))
        for term in self.statement.terms:
            limits = get_slope_limits(term, len(self.W), self.objective)
            if isinstance(term, TotalVariation):
                limits = term.weight / len(self.W)
            ratios = np.divide(
                radius, limits, out=np.zeros(radius.shape), where=np.greater(limits, 0)
            )
            effect = (
                effect + (radius * np.abs(self.W)).sum(axis=0) + ratios.max(axis=0) * objectives
            )
        return effect


def _clear_entries(proposal: Proposal, entries: Array, indices: list[int]) -> Proposal:
    """Return the proposal with the slopes of the terms at `indices` set to 0 on some entries."""
    if proposal.term_duals is None:
        return proposal
    duals = list(proposal.term_duals)
    for index in indices:
        duals[index] = TermDual(np.where(entries, 0.0, duals[index].gradient))
    return proposal._replace(term_duals=duals)

"""Penalties from an expression: against closed forms, SciPy and the proved built-ins."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize, nnls

import cvxfqi as fq
from cvxfqi.penalties import custom
from tests.hard_penalties import hard_penalty_problem, keep_only_expression

from_cvxpy = fq.Penalty.from_cvxpy
rng = np.random.default_rng(0)
X = rng.normal(size=(30, 6))
Y = X[:, :3] @ rng.normal(size=(3, 2)) + 0.3 * rng.normal(size=(30, 2))
y = Y[:, 0]
UNITS = [(1, 1), (1e-8, 1e8), (1e8, 1e-8), (1e6, 1e6)]


def soft_threshold(V, step):
    return np.sign(V) * np.maximum(np.abs(V) - step, 0)


def compute_max_norm(G):
    return np.abs(G).max()


def build_split_l1(W):
    up, down = cp.Variable(W.shape, nonneg=True), cp.Variable(W.shape, nonneg=True)
    return [cp.sum(up + down), up - down == W]


@pytest.mark.parametrize("kind", ["wide", "X 1e-08, y 1e+08", "degenerate, lam 0", "large means"])
@pytest.mark.parametrize(
    "name", ["elastic net", "fused", "overlapping", "box", "l1 + non-negative", "trace + group"]
)
@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_an_expression_alone_reaches_the_proved_optimum(name, kind, backend, monkeypatch):
    monkeypatch.setattr(custom, "recognise_terms", lambda *arguments: None)
    problem = hard_penalty_problem(name, kind)
    builtin = fq.solve(problem)
    custom_solution = fq.solve(keep_only_expression(problem), backend)
    assert problem.objective(custom_solution.coef) == pytest.approx(builtin.objective, rel=2e-8)
    assert custom_solution.lower_bound <= builtin.objective * (1 + 1e-12)
    assert custom_solution.proved or kind == "degenerate, lam 0"


@pytest.mark.parametrize(("a", "b"), UNITS)
def test_terms_that_are_not_homogeneous_in_any_units(a, b):
    """In units X a and y b, the answer is b / a times the answer in units of 1."""
    size = b / a

    def compute_objective(w):
        huber = np.where(np.abs(w) < 0.2, w**2, 0.4 * np.abs(w) - 0.04)
        return np.sum((y - X @ w) ** 2) + 9 * (huber.sum() + np.sum((w - 1) ** 4) + np.exp(w[0]))

    def build_penalty(W):
        U = W / size
        return (
            cp.sum(cp.huber(W, 0.2 * size)) / size**2
            + cp.sum((W - size) ** 4) / size**4
            + cp.exp(U[0, 0])
        )

    solution = fq.solve(fq.Regression(X * a, y * b, from_cvxpy(build_penalty), 9 * b**2))
    assert solution.objective / b**2 == pytest.approx(
        minimize(compute_objective, np.zeros(6)).fun, rel=1e-8
    )


@pytest.mark.parametrize("backend", ["clarabel", "scs", "ecos"])
def test_a_quadratic_form_on_each_conic_backend(backend):
    if backend == "ecos":
        pytest.importorskip("ecos")
    P = np.cov(rng.normal(size=(6, 20)))
    problem = fq.Regression(X, y, from_cvxpy(lambda W: cp.quad_form(W[:, 0], P)), 5.0)
    expected = np.linalg.solve(X.T @ X + 5 * P, X.T @ y)
    assert np.allclose(fq.solve(problem, backend).coef, expected, atol=1e-4)


def test_a_negative_penalty_is_not_bounded_by_zero():
    class Tilt(fq.Penalty):  # and it leaves `nonnegative` at True
        def expression(self, W):
            return -cp.sum(W)

    expected = np.linalg.solve(X.T @ X, X.T @ y + 50)
    for penalty in (Tilt(), from_cvxpy(lambda W: -cp.sum(W))):
        problem = fq.Regression(X, y, penalty, 100.0)
        assert fq.solve(problem).objective == pytest.approx(problem.objective(expected), rel=1e-8)
        assert problem.objective(0.9 * expected) < 0
        assert not fq.certify(problem, 0.9 * expected).within(1e-6)
        with pytest.raises(fq.NotCertifiedError):  # with 3 rows there is no minimum
            fq.solve(fq.Regression(X[:3], y[:3], penalty, 100.0), "clarabel")


@pytest.mark.parametrize("lam", [0.0, 1.0])
def test_constraints_hold_at_any_lam_and_in_mixed_units(lam):
    class Positive(fq.Penalty):  # and it leaves `has_constraints` at False
        def expression(self, W):
            return W >= 0

    units = 10.0 ** np.arange(-6, 6, 2)
    expected, distance = nnls(X, y)
    free = np.linalg.lstsq(X, y)[0]
    for penalty in (Positive(), from_cvxpy(lambda W: W >= 0)):
        problem = fq.Regression(X * units, y, penalty, lam)
        for solution in (fq.solve(problem), fq.solve(problem, "reference")):
            assert solution.objective == pytest.approx(distance**2, rel=1e-8)
            assert np.array_equal(solution.coef == 0, expected == 0)
        for j in np.flatnonzero(free < 0):
            outside = np.where(np.arange(6) == j, free, expected) / units
            assert fq.certify(problem, outside).objective == np.inf


def test_the_domain_of_an_atom_is_a_constraint():
    problem = fq.Regression(X, y, from_cvxpy(lambda W: cp.sum(W**3)), 1.0)
    assert fq.solve(problem).coef.min() >= -1e-9
    assert fq.certify(problem, np.linalg.lstsq(X, y)[0]).objective == np.inf


@pytest.mark.parametrize("size", [1e-3, 1.0, 1e9])
def test_constraints_that_nothing_meets_are_named_as_the_cause(size):
    above = from_cvxpy(lambda W: size <= W)
    for other in (from_cvxpy(lambda W: cp.sum(W) <= size), fq.Box(-np.inf, 0)):
        with pytest.raises(fq.NotCertifiedError, match="appear infeasible"):
            fq.solve(fq.Regression(X, y, above + other), "clarabel")
    with pytest.raises(fq.NotCertifiedError, match="larger tol"):  # here the solver is at fault
        fq.solve(fq.Regression(X, y, above), lambda X, y, lam: np.zeros(6))


@pytest.mark.parametrize(("a", "b"), UNITS)
def test_auxiliary_variables(a, b):
    lasso = fq.lasso(X * a, Y * b, 9 * a * b)
    problem = lasso.replace(penalty=from_cvxpy(build_split_l1))
    assert fq.solve(problem).objective == pytest.approx(fq.solve(lasso).objective, rel=2e-8)
    assert problem.lam_max() == pytest.approx(lasso.lam_max(), rel=1e-7)


def test_a_constraint_through_auxiliary_variables():
    def build_ball(W):
        cost, link = build_split_l1(W)
        return [cost <= 1, link]

    problem = fq.Regression(X, y, from_cvxpy(build_ball))
    w = fq.solve(problem).coef
    assert np.abs(w).sum() == pytest.approx(1, rel=1e-7)
    correlations = X.T @ (y - X @ w)
    assert correlations @ w == pytest.approx(compute_max_norm(correlations), rel=1e-6)
    assert fq.certify(problem, 1.001 * w).objective == np.inf


@pytest.mark.parametrize("lam", [1e3, 1e9, 1e14])
def test_a_large_lam_does_not_hide_a_free_direction(lam):
    """W = 0 is stationary for all that is penalised, but a constant or one row does better."""
    for expression in (lambda W: cp.norm1(cp.diff(W)), lambda W: cp.norm1(W[1:])):
        for rows, copies in ((X, 1), (np.tile(X, (1, 30)), 2)):
            problem = fq.Regression(rows, np.tile(y[:, None], copies), from_cvxpy(expression), lam)
            assert not fq.certify(problem, np.zeros(problem.shape)).within(1e-4)


@pytest.mark.parametrize("is_recognised", [True, False])
def test_lam_max(is_recognised, monkeypatch):
    if not is_recognised:
        monkeypatch.setattr(custom, "recognise_terms", lambda *arguments: None)
    G = 2 * X.T @ Y

    def compute_lam_max(expression):
        return fq.Regression(X, Y, from_cvxpy(expression)).lam_max()

    assert compute_lam_max(cp.normNuc) == pytest.approx(np.linalg.norm(G, 2), rel=1e-7)
    assert compute_lam_max(lambda W: 2 * cp.norm1(W) + cp.sum_squares(W)) == pytest.approx(
        compute_max_norm(G) / 2
    )
    assert compute_lam_max(lambda W: [cp.norm1(W), W >= 0, W <= 1e-3]) == pytest.approx(G.max())
    assert compute_lam_max(lambda W: [cp.norm1(W), cp.multiply(np.sign(G), W) <= 0]) == 0
    fused = fq.Regression(X, Y, fq.FusedLasso()).lam_max()
    assert compute_lam_max(lambda W: cp.norm1(cp.diff(W))) == pytest.approx(fused, rel=1e-6)
    free = fq.lasso(X, Y, 1.0, weights=[0, 1, 1, 1, 1, 1]).lam_max()
    assert compute_lam_max(lambda W: cp.norm1(W[1:])) == pytest.approx(free, rel=1e-6)
    for expression in (cp.sum_squares, lambda W: cp.sum(cp.huber(W)), lambda W: cp.norm1(W - 1)):
        assert compute_lam_max(expression) == np.inf
    with pytest.raises(fq.UnsupportedError, match="no lam_max"):
        compute_lam_max(lambda W: W >= 0)


@pytest.mark.parametrize("size", [1e-9, 1.0, 1e9])
def test_numerical_prox(size):
    for expression in (cp.norm1, build_split_l1):
        found = from_cvxpy(expression).numerical_prox(X * size, 0.4 * size)
        assert np.allclose(found / size, soft_threshold(X, 0.4), atol=1e-6)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (lambda W: cp.norm1(W) + cp.sum(cp.sqrt(cp.abs(W))), r"abs\(W\).* unknown curvature"),
        (lambda W: cp.norm1(W) - cp.sum_squares(W), r"part -.?quad_over_lin\(W.* is concave"),
        (lambda W: cp.abs(W), r"abs\(W\) has shape .* scalar"),
        (lambda W: cp.norm1(W) >= 1, r"constraint .*norm1\(W\).* not convex"),
        (lambda W: cp.norm1(W - cp.Variable(integer=True)), "integer"),
        (lambda W: None, "not a CVXPY expression"),
        (lambda W: cp.norm1(np.ones((2, 9)) @ W), r"fails for W of shape \(6, 1\)"),
        (cp.norm1(cp.Variable(3)), "must be a function"),
    ],
)
def test_a_bad_expression_is_refused_by_name(expression, message):
    with pytest.raises(fq.InputError, match=message):
        fq.Regression(X, y, from_cvxpy(expression))


def test_an_unknown_method_is_refused():
    with pytest.raises(fq.InputError, match="'dual' is not an optional method"):
        from_cvxpy(cp.norm1, dual=compute_max_norm)


@pytest.mark.parametrize("copies", [1, 40], ids=["whole", "projected"])
class TestHandWrittenMethods:
    @pytest.fixture
    def lasso(self, copies, monkeypatch):
        monkeypatch.setattr(custom, "recognise_terms", lambda *arguments: None)
        noise = np.random.default_rng(1).normal(size=(30, 6 * copies - 6))
        return fq.lasso(np.hstack([X, noise]), Y, 9.0)

    def test_proximal_backend_needs_a_prox_and_no_dual(self, lasso):
        with pytest.raises(fq.UnsupportedError, match="no prox"):
            fq.solve(lasso.replace(penalty=from_cvxpy(cp.norm1)), "proximal")
        for methods in ({}, {"dual_norm": compute_max_norm}):
            penalty = from_cvxpy(cp.norm1, soft_threshold, **methods)
            solution = fq.solve(lasso.replace(penalty=penalty), "proximal")
            assert solution.proved
            assert solution.objective == pytest.approx(fq.solve(lasso).objective, rel=1e-8)

    @pytest.mark.parametrize("error", [0.9, 0.999, 1.001])
    @pytest.mark.parametrize("wrong", ["prox", "prox dual_norm", "prox dual_norm value", "value"])
    def test_methods_that_agree_on_the_wrong_penalty_certify_nothing(self, lasso, wrong, error):
        methods = {
            "prox": lambda V, step: soft_threshold(V, error * step),
            "dual_norm": lambda G: compute_max_norm(G) / error,
            "value": lambda W: error * np.abs(W).sum(),
        }
        penalty = from_cvxpy(cp.norm1, **{name: methods[name] for name in wrong.split()})
        wrong_answer = fq.solve(lasso.replace(lam=error * lasso.lam)).coef
        assert lasso.objective(wrong_answer) > fq.solve(lasso).objective * (1 + 1e-8)
        try:
            assert not fq.certify(lasso.replace(penalty=penalty), wrong_answer).within(1e-8)
        except fq.InputError as raised:
            assert "is wrong" in str(raised)

    def test_wrong_dual_norm_cannot_raise_the_bound(self, lasso):
        penalty = from_cvxpy(
            cp.norm1, soft_threshold, dual_norm=lambda G: min(compute_max_norm(G), 5.0)
        )
        certificate = fq.certify(lasso.replace(penalty=penalty), np.zeros(lasso.shape))
        assert certificate.lower_bound <= fq.solve(lasso).objective


def test_a_wrong_prox_never_gives_a_wrong_solution(monkeypatch):
    monkeypatch.setattr(custom, "recognise_terms", lambda *arguments: None)
    lasso = fq.lasso(X, Y, 9.0)
    problem = lasso.replace(
        penalty=from_cvxpy(cp.norm1, lambda V, step: soft_threshold(V, step / 2))
    )
    with pytest.raises(fq.NotCertifiedError):
        fq.solve(problem, "proximal")
    assert fq.solve(problem).objective == pytest.approx(fq.solve(lasso).objective, rel=1e-8)


def test_penalties_with_a_conjugate_are_solved():
    ridge = from_cvxpy(cp.sum_squares, conjugate=lambda G: np.sum(G**2) / 4)
    assert fq.solve(fq.Regression(X, Y, ridge + fq.L1Norm(), 9.0)).proved
    positive = from_cvxpy(lambda W: W >= 0, conjugate=lambda G: 0 if G.max() <= 0 else np.inf)
    assert fq.solve(fq.Regression(X, y, positive)).objective == pytest.approx(nnls(X, y)[1] ** 2)


@pytest.mark.parametrize("as_oracle", [False, True])
def test_a_sum_with_a_functional_bound(as_oracle):
    bound = fq.FunctionalBound((lambda v: X[np.argmax(X @ v)]) if as_oracle else X, 1.0)
    expected = fq.solve(fq.Regression(X, y, fq.L1Norm() + fq.FunctionalBound(X, 1.0), 6.0))
    solution = fq.solve(fq.Regression(X, y, 2 * from_cvxpy(cp.norm1) + bound, 3.0))
    assert solution.objective == pytest.approx(expected.objective, rel=2e-8)


def test_paths_cross_validation_the_estimator_and_fqi_take_an_expression():
    """Each gives what it gives for the built-in lasso."""
    pytest.importorskip("sklearn")
    states, actions = X[:20], np.arange(20) % 2
    batch = fq.rl.Transitions(states, actions, y[:20], X[10:])

    def generate_results(penalty):
        problem = fq.Regression(X, y, penalty)
        path = fq.path(problem, n_lams=3)
        yield path.lams
        yield [solution.coef for solution in path.solutions]
        yield fq.cross_validate(problem, n_lams=3, folds=2, rng=0).lam
        yield fq.Regressor(penalty, 0.1).fit(X, y).predict(X)
        yield fq.rl.fitted_q(batch, penalty, 3.0, 0.5, iterations=3, tol=0).values(states)

    for own, built_in in zip(
        generate_results(from_cvxpy(cp.norm1)), generate_results(fq.L1Norm()), strict=True
    ):
        assert np.allclose(own, built_in, rtol=1e-4, atol=1e-4)


def test_the_checker_takes_an_expression():
    def ridge(X, y, lam):
        gram = [Z.T @ Z + lam * np.eye(Z.shape[1]) for Z in X]
        return np.array([np.linalg.solve(G, Z.T @ z) for G, Z, z in zip(gram, X, y, strict=True)]).T

    penalty = from_cvxpy(cp.sum_squares)
    report = fq.check(ridge, penalty, search_seconds=0)
    assert report.passed
    assert "proved optimal" in str(report)
    assert not fq.check(lambda X, y, lam: ridge(X, y, lam / 2), penalty, explain=False, only="tall")


@pytest.mark.parametrize("gap", [1e-5, 1e-11, 1e-13])
@pytest.mark.parametrize("too_large", [False, True])
def test_nearly_dependent_free_columns_give_no_false_bound(gap, too_large, monkeypatch):
    """Coefficients of size 1 / gap on the first two columns fit X[:, 1], which matters."""
    if too_large:
        monkeypatch.setattr("cvxfqi.certificate.expressions.MAX_FAST_ENTRIES", 0)
        monkeypatch.setattr("cvxfqi.certificate.expressions.MAX_FULL_ENTRIES", 0)
    close = np.column_stack([X[:, 0], gap * X[:, 1] - X[:, 0], X[:, 2:]])
    optimum = fq.solve(fq.lasso(X, y, 9.0, weights=[0, 0, 1, 1, 1, 1])).objective
    without = fq.solve(fq.lasso(close * [1, 0, 1, 1, 1, 1], y, 9.0, weights=[0, 0, 1, 1, 1, 1]))
    assert without.objective > 1.1 * optimum
    problem = fq.Regression(close, y, from_cvxpy(lambda W: cp.norm1(W[2:])), 9.0)
    assert not fq.certify(problem, without.coef).within(1e-3)


def test_a_parameter_may_change_between_problems():
    strength = cp.Parameter(nonneg=True, value=1e12)
    penalty = from_cvxpy(lambda W: strength * cp.norm1(W))
    for strength.value in (1e12, 1.0):
        problem = fq.Regression(X, y, penalty, 9.0)
        expected = fq.solve(fq.lasso(X, y, 9.0 * strength.value)).objective
        assert fq.solve(problem).objective == pytest.approx(expected, rel=1e-8)
    assert not fq.certify(problem, np.zeros(6)).within(0.1)


def test_a_far_optimum_is_not_cut_off_on_a_large_problem():
    """The projected problem is solved near W, but the optimum is 1e4 likely sizes away."""
    design = np.random.default_rng(2).normal(size=(120, 110))
    target = design[:, 1].copy()
    design[:, 1] = 1e-4 * target - design[:, 0]
    problem = fq.Regression(design, target, from_cvxpy(lambda W: [cp.norm1(W[2:]), W >= 0]), 1e3)
    assert problem.objective(1e4 * (np.arange(110) < 2)) < 1e-12
    near = np.eye(110)[0] * max(design[:, 0] @ target, 0) / (design[:, 0] @ design[:, 0])
    assert fq.certify(problem, near).lower_bound <= 1e-9


@pytest.mark.parametrize(
    "join",
    [lambda a, b: 1e-7 * a + 1e3 * b, lambda a, b: cp.maximum(1e-7 * a, 1e3 * b)],
    ids=["sum", "maximum"],
)
@pytest.mark.parametrize("lam", [1e4, 1e8])
def test_bound_is_valid_if_parts_differ_in_weight_by_1e10(join, lam):
    """At w_0 = w_1 the penalty is a lasso's, whose optimum no lower bound may exceed."""
    merged = np.column_stack([X[:, 0] + X[:, 1], X[:, 2:]])
    best = fq.solve(fq.lasso(merged, y, 1e-7 * lam, weights=[2, 1, 1, 1, 1]))
    penalty = from_cvxpy(lambda W: join(cp.norm1(W), cp.abs(W[0, 0] - W[1, 0])))
    problem = fq.Regression(X, y, penalty, lam)
    assert problem.objective(np.zeros(6)) > 1.05 * best.objective
    assert fq.certify(problem, np.zeros(6)).lower_bound <= best.objective * (1 + 1e-9)


def test_point_below_the_bound_is_infeasible_whatever_its_measured_violation(monkeypatch):
    monkeypatch.setattr(fq.Regression, "compute_expression_violation", lambda *arguments: 1e-9)
    problem = fq.Regression(X, y, from_cvxpy(lambda W: W >= 0))
    assert fq.certify(problem, nnls(X, y)[0]).within(1e-8)
    assert fq.certify(problem, np.linalg.lstsq(X, y)[0]).objective == np.inf


@pytest.mark.parametrize("through_variables", [False, True])
def test_tiny_column_does_not_loosen_a_constraint(through_variables):
    def build_increasing(W):
        steps = cp.Variable((W.shape[0] - 1, W.shape[1]), nonneg=True)
        return cp.diff(W) == steps if through_variables else W[1:] >= W[:-1]

    problem = fq.Regression(np.diag([1, 1e-8, 1]), [2, 0, 1], from_cvxpy(build_increasing))
    assert fq.certify(problem, [1.5, 0, 1.5]).violation > 0.1
    assert fq.certify(problem, [1.5, 1.5, 1.5]).within(1e-6)
    if not through_variables:
        assert np.allclose(fq.solve(problem).coef, 1.5)


@pytest.mark.parametrize(
    ("expression", "only_first"),
    [
        (lambda W: cp.norm1(W - 1), False),
        (lambda W: cp.sum(cp.exp(W)), False),
        (lambda W: cp.sum_squares(W) - cp.sum(W), False),
        (lambda W: cp.abs(W[0, 0] - 1e3) / 1e3 + 1e-6 * cp.norm1(W), True),
    ],
)
@pytest.mark.parametrize("size", [1e3, 1e9])
def test_a_penalty_that_is_least_far_from_the_size_of_the_data(expression, only_first, size):
    """On wide data, W can go there along directions that the loss does not see."""
    wide = size * np.array([[1.0, 1, -2, 0], [1, 1, 0, -2]])
    wide[:, 0] *= not only_first
    problem = fq.Regression(wide, [1e-5, -1e-5], from_cvxpy(expression), 1e-3)
    far = [np.full(4, 0.5), np.full(4, -0.5), np.eye(4)[0] * 1e3]
    with np.errstate(over="ignore"):
        better = min(map(problem.objective, far))
    near = np.linalg.lstsq(wide, [1e-5, -1e-5])[0]
    assert better < problem.objective(near) - 1e-4
    assert fq.certify(problem, near).lower_bound <= better


class TestAuxiliaryVariablesNearZero:
    @pytest.fixture
    def solved(self):
        def build_dirty_model(W):
            shared = cp.Variable(W.shape)
            return cp.sum(cp.norm(shared, 2, axis=1)) + 0.6 * cp.norm1(W - shared)

        draw = np.random.default_rng(21).normal
        designs = [draw(size=(12, 3)) for _ in range(6)]
        targets = [Z @ draw(size=3) + draw(size=12) for Z in designs]
        problem = fq.Regression(designs, targets, from_cvxpy(build_dirty_model), 20.5)
        statement = problem.to_cvxpy()
        statement.solve("CLARABEL", tol_gap_abs=1e-8, tol_gap_rel=1e-8)
        return problem, statement.var_dict["W"].value

    def test_an_interior_point_answer_passes(self, solved):
        assert fq.judge(*solved).passed

    def test_a_loose_value_is_inconclusive(self, solved, monkeypatch):
        problem, W = solved
        bracket_cost = custom.bracket_cost

        def widen_bracket(penalty, at):
            low, high = bracket_cost(penalty, at)
            return low, high + 1e-3 * np.array_equal(at, W)

        monkeypatch.setattr(custom, "bracket_cost", widen_bracket)
        assert fq.judge(problem, W).status == "inconclusive"


def test_auto_uses_a_hand_written_prox_and_one_conic_solve(monkeypatch):
    monkeypatch.setattr("cvxfqi.conic.dual_search.solve_program", None)
    penalty = from_cvxpy(lambda W: cp.norm1(W - 1), lambda V, step: 1 + soft_threshold(V - 1, step))
    solution = fq.solve(fq.Regression(X, Y, penalty, 9.0))
    assert solution.solver == "proximal"
    expected = fq.solve(fq.lasso(X, Y - X.sum(axis=1, keepdims=True), 9.0)).objective
    assert solution.objective == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_default_grid_for_a_cost_with_a_domain(sign):
    problem = fq.Regression(X, Y, from_cvxpy(lambda W: -cp.sum(cp.entr(sign * W))))
    coefs = sign * fq.path(problem, n_lams=2, tol=1e-6).coefs
    assert np.allclose(coefs[0], 1 / np.e, atol=0.05)  # the penalty's own minimiser
    assert np.allclose(coefs[1][:, 0], nnls(sign * X, y)[0], atol=0.01)


def test_a_power_of_absolute_values_has_no_domain():
    penalty = from_cvxpy(lambda W: cp.sum(cp.abs(W) ** 1.5))
    w = fq.solve(fq.Regression(X, y, penalty, 3.0)).coef
    np.testing.assert_allclose(2 * X.T @ (y - X @ w), 4.5 * w / np.abs(w) ** 0.5, atol=1e-2)


def test_the_objective_comes_from_the_expression_whatever_value_says():
    penalty = from_cvxpy(lambda W: cp.sum(cp.abs(W)), value=lambda W: 0.0)
    w = np.ones(6)
    assert fq.Regression(X, y, penalty, 2.0).objective(w) == pytest.approx(
        np.sum((y - X @ w) ** 2) + 12
    )


def test_a_method_that_returns_an_array_is_named():
    penalty = from_cvxpy(lambda W: cp.sum(cp.abs(W)), prox=soft_threshold, dual_norm=np.abs)
    assert "dual_norm returned shape" in str(fq.check_penalty(penalty, (2, 1)))

"""Seeded inputs for the solvers, and the comparison of an answer with `fq.solve`."""

import copy
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

import cvxfqi as fq


@dataclass
class Instance:
    """The arguments of one call, and the problem for each answer that the call returns."""

    arguments: list
    keywords: dict
    problems: list


def draw_task(rng, loss, coef, n, correlation, mean, noise, density):
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, len(coef)))
    X += np.sqrt(correlation) * rng.normal(size=(n, 1))
    X *= rng.random(X.shape) < density
    signal = X @ coef
    y = signal + noise * rng.normal(size=n)
    if isinstance(loss, fq.LogisticLoss):
        y = (rng.random(n) < special.expit(signal)).astype(float)
        y[:2] = [1, 0][:n]
    elif isinstance(loss, fq.PoissonLoss):
        y = rng.poisson(np.exp(np.clip(signal / 2, -5, 5))).astype(float)
        y[0] += 1
    return X + mean, y


def draw_keywords(rng, names, y, shape):
    keywords, weight_count = {}, shape[0]
    if "groups" in names:
        weight_count = max(1, shape[0] // 3)
        parts = np.array_split(rng.permutation(shape[0]), weight_count)
        keywords["groups"] = [part.tolist() for part in parts]
    if "weights" in names:
        keywords["weights"] = rng.uniform(0.3, 3, weight_count)
        keywords["weights"][1:2] = 0
    if "sample_weight" in names:
        keywords["sample_weight"] = rng.uniform(0.2, 4, len(y))
        keywords["sample_weight"][2:3] = 0
    if "warm_start" in names:
        keywords["start"] = rng.normal(size=shape)
    return keywords


def build_problem(entry, X, y, keywords):
    settings = {key: entry.options[key] for key in ("scale", "loss") if key in entry.options}
    settings |= {key: value for key, value in keywords.items() if key != "start"}
    if isinstance(entry.family, str):
        return getattr(fq, entry.family)(X, y, 1.0, **settings)
    return fq.Regression(X, y, entry.family, 1.0, **settings)


def make_instance(
    entry,
    *,
    seed=0,
    n=30,
    d=20,
    task_count=3,
    support_size=5,
    fraction=0.1,
    correlation=0.0,
    mean=0.0,
    noise=0.5,
    density=1.0,
    x_unit=1.0,
    y_unit=1.0,
    y_shift=0.0,
    unit_spread=0.0,
    edit=None,
    convert=None,
    uses=(),
):
    """Draw an input for entry, with lam (or the bound) at `fraction` of its natural maximum.

    Column units span 10 ** +-unit_spread. `edit(X, y)` changes each task's values in place,
    `convert(X, y)` returns them in another representation, and `uses` names the optional
    claims of entry to exercise.
    """
    rng, options = np.random.default_rng(seed), entry.options
    loss, is_shared = options.get("loss"), options.get("shared")
    is_single = options.get("single_task") or entry.family in ("lasso", "bounded_least_squares")
    units = x_unit * 10 ** rng.uniform(-unit_spread, unit_spread, d)
    support = rng.permutation(d) < support_size
    X, y = [], []
    for task in range(1 if is_single else task_count):
        row_count = n if is_shared else n + 3 * task
        coef = support * rng.normal(size=d)
        design, target = draw_task(rng, loss, coef, row_count, correlation, mean, noise, density)
        design = design * units
        if not isinstance(loss, fq.LogisticLoss):
            target = (target + y_shift * (task + 1)) * y_unit
        if edit:
            edit(design, target)
        design, target = convert(design, target) if convert else (design, target)
        X.append(design)
        y.append(target)
    if is_single or is_shared:
        X, y = X[0], y[0] if is_single else np.column_stack(y)
    names = [name for name in uses if options.get(name)]
    keywords = draw_keywords(rng, names, y, (d,) if is_single else (d, task_count))
    if options.get("intercept"):
        keywords["intercept"] = True
    if entry.family == "bounded_least_squares":
        features = rng.normal(size=(2 * d, d)) * units
        bound = fraction * 5 * y_unit
        if "offset" in names:
            keywords["offset"] = bound * rng.uniform(-0.5, 0.5, 2 * d)
        problem = fq.bounded_least_squares(
            X, y, features, bound, scale=options["scale"], **keywords
        )
        return Instance([X, y, features, bound], keywords, [problem])
    problem = build_problem(entry, X.copy() if sparse.issparse(X) else X, y, keywords)
    lam_max = 0.0 if isinstance(entry.family, fq.NonNegative) else problem.lam_max()
    lam = fraction * (lam_max if 0 < lam_max < np.inf else x_unit**2)
    lams = lam * np.array([8, 4, 2, 1.0] if options.get("path") else [1.0])
    problems = [problem.replace(lam=value) for value in lams]
    return Instance([X, y, lams if options.get("path") else lam], keywords, problems)


def make_witness(entry):
    """Return an input on which the faulty solver of entry is wrong."""
    return make_instance(entry, **entry.witness)


def call_solver(entry, instance):
    """Return one answer per problem of instance."""
    if hasattr(entry.solver, "fit"):
        estimator = copy.deepcopy(entry.solver)
        X, y, estimator.alpha = instance.arguments
        return [estimator.fit(X, y).coef_]
    answer = entry.solver(*instance.arguments, **instance.keywords)
    return list(answer) if entry.options.get("path") else [answer]


def measure_error(entry, instance, answers):
    """Return the largest relative excess objective or relative violation of a bound."""
    errors = []
    for problem, answer in zip(instance.problems, answers, strict=True):
        coef, intercept = answer if entry.options.get("intercept") else (answer, None)
        if entry.options.get("reports_gap"):
            coef = answer[0]
        if not np.isfinite(coef).all():
            return np.inf
        optimum = fq.solve(problem, tol=1e-8).objective
        # An exact fit has no relative excess, so a fraction of the objective at 0 is the floor.
        zero_intercept = None if intercept is None else 0 * intercept
        floor = 1e-16 * problem.objective(np.zeros_like(coef), zero_intercept)
        excess = problem.objective(coef, intercept) - optimum
        errors.append(excess / (max(optimum, floor) or 1.0))
        if entry.family == "bounded_least_squares":
            features, bound = instance.arguments[2:]
            values = np.abs(features @ coef + instance.keywords.get("offset", 0))
            errors.append((values.max() - bound) / (bound or 1.0))
    return max(errors)

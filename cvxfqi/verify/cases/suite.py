"""What a solver claims to support, and the named cases that follow from it."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.random import Generator

from cvxfqi.errors import InputError
from cvxfqi.losses.base import Loss
from cvxfqi.losses.builtin import analyse_loss
from cvxfqi.losses.logistic import LogisticLoss
from cvxfqi.losses.poisson import PoissonLoss
from cvxfqi.losses.squared import SquaredLoss
from cvxfqi.penalties.base import Penalty
from cvxfqi.problem.families import FAMILIES
from cvxfqi.problem.regression import Regression
from cvxfqi.verify.cases import designs, targets
from cvxfqi.verify.cases.case import Case
from cvxfqi.verify.cases.catalog import QUICK, THOROUGH, CaseSpec, Trait
from cvxfqi.verify.cases.drawing import draw_bound, draw_options, plant_optimum
from cvxfqi.verify.cases.layouts import Layout, parse_dtype, parse_sparse_format
from cvxfqi.verify.cases.penalties import (
    GROUPED_TYPES,
    REQUIRED_OPTIONS,
    WEIGHTED_TYPES,
    get_penalty_type,
)
from cvxfqi.verify.cases.spec import (
    BOUNDED,
    Family,
    ProblemSpec,
    compute_lam_scale,
    estimate_lam_scale,
    has_target_units,
    is_single_task,
    solve_least_squares,
)

LEVELS = ("quick", "thorough")
# Claims that add cases with that option. The other claims apply to every case.
CASE_OPTIONS = ("weights", "sample_weight", "groups", "offset", "sparse", "warm_start")
CONVENTION_CLAIMS = ("shared", "single_task", "path", "reports_gap", "exact_zeros")
CLAIMS = ("intercept", "equal_sizes", "oracle", *CONVENTION_CLAIMS, *CASE_OPTIONS)
# With y = 0 the optimal objective is 0 and gives tol no scale; this assumes a y of norm 1.
ZERO_TARGET_ALLOWANCE = 1e-8
# Drawn values are of order 1, so they are multiplied by this before they are rounded to integers.
INTEGER_SCALE = 4


@dataclass(frozen=True)
class Suite:
    """What a solver claims to support, which determines its cases; see `check` for the fields."""

    family: Family
    scale: str = "sum"
    level: str = "quick"
    seed: int = 0
    shape: tuple[int, int] | None = None
    intercept: bool = False
    shared: bool = False
    equal_sizes: bool = False
    oracle: bool = False
    weights: bool = False
    sample_weight: bool = False
    groups: bool = False
    offset: bool = False
    sparse: bool = False
    warm_start: bool = False
    single_task: bool = False
    path: bool = False
    reports_gap: bool = False
    exact_zeros: bool = False
    loss: Loss | None = None
    dtypes: tuple[str, ...] = ()
    sparse_formats: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.family, Penalty) and self.family not in list(FAMILIES):
            names = ", ".join(FAMILIES)
            raise InputError(f"family is {self.family!r:.60}; use a Penalty or one of {names}")
        if self.level not in LEVELS:
            raise InputError(f"level is {self.level!r}; use one of {', '.join(LEVELS)}")
        for claim, types in ("weights", WEIGHTED_TYPES), ("groups", GROUPED_TYPES):
            if getattr(self, claim) and get_penalty_type(self.family) not in types:
                names = ", ".join(each.__name__ for each in types)
                raise InputError(f"{claim} is an option of {names} and their families only")
        if (self.offset or self.oracle) and self.family != BOUNDED:
            raise InputError(f"offset and oracle are options of {BOUNDED} only")
        if self.takes_one_task and (self.shared or (self.shape and self.shape[1] != 1)):
            raise InputError(f"{self.family} is checked on one task: leave out shared and T")
        if self.oracle and self.offset:
            raise InputError("oracle and offset are checked in separate runs")

    @classmethod
    def from_claims(
        cls, family: Family, scale: str, level: str, seed: int, claims: Mapping[str, Any]
    ) -> Suite:
        """Return the suite for the keywords of `check`, or raise InputError for an invalid one."""
        values = {name: _parse_claim(name, value) for name, value in claims.items()}
        if values.get("sparse_formats"):
            values["sparse"] = True
        family = family.replace("-", "_") if isinstance(family, str) else family
        return cls(family, scale, level, seed, **values)

    def format_keywords(self) -> str:
        """Return the keywords that make `check` draw the same cases, each after a comma."""
        return "".join(
            f", {'rng' if field.name == 'seed' else field.name}={'fq.' * (field.name == 'loss')}"
            f"{getattr(self, field.name)!r}"
            for field in fields(self)[1:]
            if getattr(self, field.name) != field.default
        )

    def validate_case(self, case: Case) -> None:
        """Raise InputError unless a user's case has the suite's family, loss, scale and layout."""
        problem = case.problem
        if repr(problem.loss_function) != repr(analyse_loss(self.loss)):
            raise InputError(f"case {case.name!r} has {problem.loss_function!r}; pass it as loss=")
        if self.shared and problem.tasks.layout != "shared":
            raise InputError(f"case {case.name!r} must have one design for all tasks")
        if problem.scale != self.scale:
            raise InputError(f"case {case.name!r} has scale={problem.scale!r}, not {self.scale!r}")
        if self.takes_one_task and problem.tasks.layout == "tasks":
            raise InputError(f"case {case.name!r} has a list of tasks; this solver takes one task")
        is_named = isinstance(self.family, str)
        if problem.family != self.family if is_named else problem.penalty is not self.family:
            raise InputError(f"case {case.name!r} is not a problem of the family {self.family}")

    @property
    def takes_one_task(self) -> bool:
        return self.single_task or is_single_task(self.family)

    @property
    def case_options(self) -> tuple[str, ...]:
        return tuple(option for option in CASE_OPTIONS if getattr(self, option))

    @property
    def is_scale_equivariant(self) -> bool:
        """Whether `ProblemSpec.rescale` gives an equivalent problem."""
        terms = [] if isinstance(self.family, str) else self.family.terms
        return all(term.degree == 1 and not term.has_constraints for _, term in terms)

    @property
    def claimed_layouts(self) -> dict[str, CaseSpec]:
        """A case for each entry of `dtypes` and of `sparse_formats`."""
        cases = {f"dtype/{name}": CaseSpec(layout=Layout(dtype=name)) for name in self.dtypes}
        for name in self.sparse_formats:
            layout = Layout(sparse_format=name)
            cases[f"sparse/{name}"] = CaseSpec(layout=layout, options=("sparse",))
        return cases

    def is_builtin_case(self, case: Case) -> bool:
        """Return whether `check` draws this case, so that `only=case.name` runs it again."""
        return case.name.startswith(("search/", "size/")) or case in generate_cases(self)

    def is_excluded(self, name: str) -> bool:
        """Return whether a pattern of `exclude` matches a name."""
        return any(matches_kind(name, pattern) for pattern in self.exclude)

    def create_rng(self, name: str) -> Generator:
        """Return a generator that depends only on the seed and on the case's `name`."""
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def supports(self, case_spec: CaseSpec) -> bool:
        """Return whether the suite has every option and trait that `case_spec` requires."""
        has_options = all(getattr(self, option) for option in case_spec.options)
        return has_options and self.has_traits(case_spec.requires)

    def has_traits(self, traits: Trait) -> bool:
        """Return whether the suite has all of `traits`."""
        has_trait = {
            Trait.LAM: self.family != BOUNDED,
            Trait.BOUND: self.family == BOUNDED,
            Trait.TASKS: not (self.takes_one_task or (self.shape and self.shape[1] == 1)),
            Trait.SEPARATE_DESIGNS: not self.shared,
            Trait.UNEQUAL_SIZES: not (self.shared or self.equal_sizes),
            Trait.NO_INTERCEPT: not self.intercept,
            Trait.INTERCEPT: self.intercept,
            Trait.SQUARED_LOSS: self.loss is None,
            Trait.TARGET_UNITS: has_target_units(self.loss),
            Trait.REAL_TARGETS: not isinstance(self.loss, LogisticLoss | PoissonLoss),
            Trait.COUNTS: isinstance(self.loss, PoissonLoss),
            Trait.LABELS: isinstance(self.loss, LogisticLoss),
            Trait.FREE_SHAPE: self.shape is None,
            Trait.TRACE_NORM: isinstance(self.family, str) and self.family == "trace_norm",
        }
        return all(has_trait[trait] for trait in traits)

    def draw_problem(
        self, case_spec: CaseSpec, name: str, options: tuple[str, ...] = ()
    ) -> ProblemSpec:
        """Draw a problem, seeded by `name`, that uses these `options` from CASE_OPTIONS."""
        rng = self.create_rng(name)
        required = REQUIRED_OPTIONS.get(get_penalty_type(self.family))
        options += case_spec.options + tuple(o for o in self.case_options if o == required)
        spec = self._draw_data(case_spec, "sparse" in options, rng)
        spec = draw_options(spec, case_spec, options, rng)
        if spec.is_bounded:
            spec = draw_bound(spec, case_spec, "offset" in options, rng)
        else:
            get_scale = compute_lam_scale if case_spec.is_lam_ratio_exact else estimate_lam_scale
            spec = replace(spec, lam=case_spec.lam_ratio * get_scale(_validate_spec(spec)))
        if "warm_start" in options:
            W = solve_least_squares(spec)
            noise = case_spec.start_error * W.std() * rng.standard_normal(W.shape)
            spec = replace(spec, start=W + noise)
        spec = replace(spec, layout=case_spec.layout)
        return case_spec.transform(spec) if case_spec.transform else spec

    def _draw_data(self, case_spec: CaseSpec, is_sparse: bool, rng: Generator) -> ProblemSpec:
        d, T = self.shape or (case_spec.d, 1 if self.takes_one_task else case_spec.T)
        n = case_spec.n if d == case_spec.d else max(2, case_spec.n * d // case_spec.d)
        X = [case_spec.design(rng, n, d) for _ in range(1 if self.shared else T)]
        if is_sparse and case_spec.design is designs.draw_gaussian:
            X = [designs.draw_sparse(rng, n, d) for _ in X]
        if case_spec.layout.dtype.startswith("int"):
            X = [np.round(INTEGER_SCALE * design) for design in X]
        X = X[:1] * T if self.shared else X
        y = case_spec.target(rng, X)
        y = [targets.convert_targets(rng, each, self.loss, case_spec.target_shift) for each in y]
        if case_spec.layout.dtype.startswith("int"):
            y = [np.round(each) for each in y]
        claims = ("scale", "intercept", "shared", "oracle", "loss", "single_task")
        return ProblemSpec(self.family, X, y, **{claim: getattr(self, claim) for claim in claims})


def matches_kind(name: str, pattern: str) -> bool:
    """Return whether `pattern` matches `name`, or a run of its parts between slashes."""
    return fnmatchcase(f"/{name}/", f"*/{pattern}/*")


def _parse_claim(name: str, value: Any) -> Any:
    """Return the Suite's field for a keyword of `check`."""
    match name:
        case "shape":
            sizes = np.asarray(value)
            if sizes.shape != (2,) or sizes.dtype.kind not in "iu" or sizes.min() < 1:
                raise InputError(f"shape is {value!r:.60}; give (d, T), both at least 1")
            return int(sizes[0]), int(sizes[1])
        case "loss":
            return None if type(analyse_loss(value)) is SquaredLoss else value
        case "dtypes" | "sparse_formats" | "exclude":
            is_many = isinstance(value, Iterable) and not isinstance(value, str | type)
            items = value if is_many else [] if value is None else [value]
            parsers = {"dtypes": parse_dtype, "sparse_formats": parse_sparse_format}
            return tuple(map(parsers.get(name, str), items))
    if name not in CLAIMS:
        raise InputError(f"check has no option {name!r}; a solver can claim {', '.join(CLAIMS)}")
    if not isinstance(value, bool):
        raise InputError(f"{name} says whether the solver takes it: give True or False")
    return value


def _validate_spec(spec: ProblemSpec) -> Regression:
    try:
        return spec.problem
    except InputError as error:
        raise InputError(f"{error}. If the penalty fits one size only, give shape=(d, T)") from None


@lru_cache(maxsize=32)
def generate_cases(suite: Suite) -> tuple[Case, ...]:
    """Return the suite's named cases. They are cached, and so are their reference solutions."""
    catalog = (QUICK | THOROUGH if suite.level == "thorough" else QUICK) | suite.claimed_layouts
    option_sets: dict[str, tuple[str, ...]] = {option: (option,) for option in suite.case_options}
    if len(option_sets) > 1:
        option_sets["all-options"] = suite.case_options
    for label, options in option_sets.items():
        for name in ("tall", "wide", "uncentred", "columns/zero"):
            catalog[f"{label}/{name}"] = replace(QUICK[name], options=options)

    cases = _draw_repeated_calls(suite)
    for name, case_spec in catalog.items():
        if suite.supports(case_spec):
            case = suite.draw_problem(case_spec, name).create_case(name)
            allowance = ZERO_TARGET_ALLOWANCE if case_spec.target is targets.make_zeros else 0.0
            cases.append(replace(case, allowance=allowance))
    if isinstance(suite.family, str) and suite.loss is None:
        for name in ("planted/strict", "planted/degenerate"):
            spec = suite.draw_problem(CaseSpec(design=designs.draw_centred), name)
            spec, W = plant_optimum(spec, suite.create_rng(name), 5, name == "planted/degenerate")
            cases.append(replace(spec.create_case(name), optimum=W))
    return tuple(cases)


def _draw_repeated_calls(suite: Suite) -> list[Case]:
    """Return a case, and variants of one argument each that are solved after it in its arrays."""
    # No other named case or nearby seed has this n, so no cache keyed on the shape holds it yet.
    first = suite.draw_problem(CaseSpec(33 + suite.seed % 20, 5), "again/first")
    strength = "bound" if first.is_bounded else "lam"
    change_y = np.negative if suite.loss is None else np.flip
    variants = {
        "again/new-y": replace(first.map_y(change_y), features=-first.features),
        "again/new-X": first.scale_columns((-1.0) ** np.arange(first.d)),
        "again/larger-X": first.rescale(x=4),
        f"again/new-{strength}": replace(first, lam=first.lam * 3, bound=first.bound / 2),
    }
    case = first.create_case("again/first")
    return [case, *(replace(spec.create_case(name), after=case) for name, spec in variants.items())]

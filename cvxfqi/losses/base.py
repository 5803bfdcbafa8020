"""A loss is a convex function of the predictions. It holds no design and no cache."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.data.immutable import immutable, set_attributes
from cvxfqi.errors import InputError

if TYPE_CHECKING:
    import cvxpy as cp

type LossFunction = Callable[[cp.Expression, Array], cp.Expression]


class Loss:
    """The CVXPY expression is the definition, and the only method that a subclass must have."""

    def expression(self, prediction: cp.Expression, target: Array) -> cp.Expression:
        """The loss of one task's vectors: a scalar, or a vector with an entry per sample."""
        raise NotImplementedError

    @staticmethod
    def from_cvxpy(function: LossFunction, name: str = "") -> Loss:
        """The loss whose `expression` is `function(prediction, target)`.

        To be used with `sample_weight`, the function must return an entry per sample. `name`
        appears in formulas and plots; the default is the function's name, or "custom" for a lambda.
        """
        function_name = getattr(function, "__name__", "")
        default_name = function_name if function_name.isidentifier() else "custom"
        return CustomLoss(function, name or default_name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class AnalysedLoss(Loss):
    """What a problem needs of its loss. `weights` are positive, and one per sample."""

    name: str  # in formulas, files and the command line

    def build_total(
        self, prediction: cp.Expression, target: Array, weights: Array, scale: float = 1.0
    ) -> cp.Expression:
        """The weighted loss. It is best conditioned for residuals of magnitude `scale`."""
        return weights @ self.expression(prediction, target)

    def build_minorant(
        self, prediction: cp.Expression, target: Array, weights: Array, scale: float
    ) -> cp.Expression:
        """`build_total`, lowered by the error of any constants that it rounds. Proofs use it."""
        return self.build_total(prediction, target, weights, scale)

    def compute_total(self, prediction: Array, target: Array, weights: Array) -> float:
        """The value of `build_total`."""
        raise NotImplementedError

    def fit_intercept(self, prediction: Array, target: Array, weights: Array) -> float | None:
        """The constant whose addition minimises the loss; None if that takes a conic solver."""
        return None

    def convert_targets(self, y: tuple[Array, ...]) -> tuple[Array, ...]:
        """All tasks' targets as `expression` takes them; InputError if outside the domain."""
        return y

    def estimate_predictions(self, target: Array) -> Array:
        """Finite predictions of the magnitude that fitting these targets takes."""
        return target

    def predict_targets(self, prediction: Array) -> Array:
        """The targets that these predictions stand for: the inverse of the link function."""
        return prediction

    def get_descent_signs(self, target: Array) -> Array:
        """1 or -1 for a sample whose loss decreases all the way to that infinity, or else 0."""
        return np.zeros(len(target))


@immutable
class CustomLoss(AnalysedLoss):
    """A user's loss, known only by its expression."""

    function: LossFunction

    def __init__(self, function: LossFunction, name: str) -> None:
        if not callable(function):
            raise InputError(f"from_cvxpy takes a function(prediction, target), not {function!r}")
        set_attributes(self, function=function, name=name)

    def expression(self, prediction: cp.Expression, target: Array) -> cp.Expression:
        import cvxpy as cp

        from cvxfqi.conic.expression_trees import extract_indicators

        try:
            result = self.function(prediction, target)
        except Exception as error:
            raise InputError(
                f"the expression of the loss fails for {len(target)} samples: "
                f"{type(error).__name__}: {error}"
            ) from error
        if not isinstance(result, cp.Expression) or result.shape not in ((), (1,), target.shape):
            raise InputError(
                "the loss must be a CVXPY expression, either a scalar or with an entry per "
                f"sample, not {result!r:.60}"
            )
        if result.is_complex() or not result.is_convex():
            raise InputError("the loss is not a real, convex expression by CVXPY's rules")
        if extract_indicators(result)[1]:
            raise InputError("the loss may have no indicator; state constraints in the penalty")
        known_ids = {variable.id for variable in prediction.variables()}
        if result.parameters() or any(each.id not in known_ids for each in result.variables()):
            raise InputError("the loss may have no CVXPY Variable or Parameter of its own")
        return result

    def build_total(
        self, prediction: cp.Expression, target: Array, weights: Array, scale: float = 1.0
    ) -> cp.Expression:
        import cvxpy as cp

        result = self.expression(prediction, target)
        return weights @ result if result.shape == target.shape else weights[0] * cp.sum(result)

    @np.errstate(all="ignore")
    def compute_total(self, prediction: Array, target: Array, weights: Array) -> float:
        import cvxpy as cp

        variable = cp.Variable(len(target))
        total = self.build_total(variable, target, weights)
        variable.save_value(prediction)
        value, domain = float(total.value), total.domain
        is_defined = math.isfinite(value) and all(each.value(tolerance=0) for each in domain)
        return value if is_defined else math.inf

    def estimate_predictions(self, target: Array) -> Array:
        """The targets or their logarithms, if the loss is least there; or else a size of 1."""
        ones = np.ones(len(target))
        for estimate in [target, np.log(target)] if target.min() > 0 else [target]:
            own, *others = (self.compute_total(k * estimate, target, ones) for k in (1, 0.5, 2))
            if own < min(others):
                return estimate
        return target / (np.abs(target).mean() or 1.0)

    def __repr__(self) -> str:
        return f"Loss.from_cvxpy({self.name})"

"""The built-in losses by name."""

from cvxfqi.errors import InputError
from cvxfqi.losses.base import AnalysedLoss, CustomLoss, Loss
from cvxfqi.losses.elementwise import ElementwiseLoss
from cvxfqi.losses.huber import HuberLoss
from cvxfqi.losses.logistic import LogisticLoss
from cvxfqi.losses.poisson import PoissonLoss
from cvxfqi.losses.quantile import QuantileLoss
from cvxfqi.losses.squared import SquaredLoss

SMOOTH_LOSSES = (LogisticLoss, PoissonLoss, HuberLoss)
BUILTIN_LOSSES: dict[str, type[ElementwiseLoss]] = {
    each.name: each for each in (SquaredLoss, *SMOOTH_LOSSES, QuantileLoss)
}
ALL_LOSSES = (*BUILTIN_LOSSES.values(), CustomLoss)


def analyse_loss(loss: Loss | None) -> AnalysedLoss:
    """The loss itself if it is built in. Of a subclass, only the expression is trusted."""
    if loss is None:
        return SquaredLoss()
    if not isinstance(loss, Loss):
        raise InputError(
            "loss must be a Loss such as LogisticLoss() or Loss.from_cvxpy(function), "
            f"not {loss!r:.60}"
        )
    if isinstance(loss, AnalysedLoss) and type(loss) in ALL_LOSSES:
        return loss
    return CustomLoss(loss.expression, type(loss).__name__)

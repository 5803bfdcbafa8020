"""A projection p of v is in the cone, p - v is in the dual cone, and the two are orthogonal."""

import numpy as np
import pytest

from cvxfqi.conic.cone_projection import ConeProjection
from cvxfqi.conic.dual_search import get_interior_point
from cvxfqi.conic.equilibration import label_cones
from cvxfqi.proof.cones import Cones, is_box_in_dual_cone

MARGIN = 1e-9
CONES = {
    "linear": Cones(zero=3, nonnegative=20),
    "second-order": Cones(second_order=(1, 2, 3, 7) * 20),
    "semidefinite": Cones(semidefinite=(1, 2, 5) * 5),
    "exponential": Cones(exponential=400),
    "power": Cones(power=((0.1,), (0.5,), (2 / 3,), (0.95,)) * 100),
    "all": Cones(1, 2, (3,), (2,), 2, ((0.3,),)),
}


def map_to_dual_cone(cones, point):
    """A linear map that takes the cone onto its dual."""
    mapped, blocks = point.copy(), cones.get_blocks()
    for block in blocks.exponential:
        r, s, t = point[block]
        mapped[block] = -s, s - r, t
    for (exponent,), block in zip(cones.power, blocks.power, strict=True):
        mapped[block] *= exponent, 1 - exponent, 1
    return mapped


@pytest.mark.parametrize("decades", [0, 3])
@pytest.mark.parametrize("name", CONES)
def test_moreau_decomposition(name, decades):
    cones, rng = CONES[name], np.random.default_rng(0)
    projection, interior, labels = (
        ConeProjection(cones),
        get_interior_point(cones),
        label_cones(cones),
    )
    for zero_fraction in (0, 0.2, 0):  # later calls start from the roots of other points
        v = rng.normal(size=len(labels)) * 10 ** -rng.uniform(0, decades, len(labels))
        v[rng.random(len(v)) < zero_fraction] = 0
        point = projection.project(v)
        assert not point[: cones.zero].any()
        for member in (point - v, map_to_dual_cone(cones, point)):
            assert is_box_in_dual_cone(cones, member + MARGIN * interior, np.zeros(len(v)))
        assert np.abs(np.bincount(labels, point * (point - v))).max() < MARGIN

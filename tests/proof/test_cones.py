"""Membership of boxes in dual cones, at points whose exact side of the boundary is known."""

import math

import mpmath
import numpy as np
import pytest

from cvxfqi.proof.cones import Cones, is_box_in_dual_cone

ROOT_2 = math.sqrt(2)
# cones, a point on the boundary of the dual cone, and a direction into its interior
BOUNDARY_POINTS = {
    "nonnegative": (Cones(nonnegative=2), [3, 0], [0, 1]),
    "second-order": (Cones(second_order=(3,)), [5, 3, -4], [1, 0, 0]),
    "semidefinite": (Cones(semidefinite=(2,)), [4, -6 * ROOT_2, 9], [1, 0, 0]),
    "exponential": (Cones(exponential=1), [-2, -4, 2 * math.e], [0, 0, 1]),
    "power": (Cones(power=((0.25,),)), [4, 0.75, -2], [1, 0, 0]),
    "generalized power": (Cones(power=((0.25, 0.5),)), [4, 2, 0.25, 4], [0, 1, 0, 0]),
}


def is_inside(cones, z, radius=0.0):
    z = np.array(z, float)
    return is_box_in_dual_cone(cones, z, np.broadcast_to(np.array(radius, float), z.shape))


@pytest.mark.parametrize("name", BOUNDARY_POINTS)
def test_boundary_separates_accepted_from_rejected_points(name):
    cones, point, inward = BOUNDARY_POINTS[name]
    point, inward = np.array(point), np.array(inward)
    assert is_inside(cones, point + 1e-12 * inward)
    assert not is_inside(cones, point - 1e-14 * inward)
    assert not is_inside(cones, -point - inward)
    assert is_inside(cones, 0 * point)
    assert not is_inside(cones, 0 * point, 1e-300)


@pytest.mark.parametrize("name", BOUNDARY_POINTS)
def test_radius_of_each_entry_is_taken_into_account(name):
    cones, point, inward = BOUNDARY_POINTS[name]
    z = np.array(point) + 1e-6 * np.array(inward)
    assert is_inside(cones, z, 1e-9)
    for radius in np.eye(len(z))[name == "nonnegative" :]:
        assert not is_inside(cones, z, 1e-4 * radius)


@pytest.mark.parametrize(
    ("cones", "z"),
    [
        (Cones(second_order=(3,)), [1, 1, 1e-9]),  # the norm rounds to 1
        (Cones(second_order=(2,)), [1e-200, 2e-200]),  # the square underflows
        (Cones(second_order=(2,)), [-1, 0]),
        (Cones(semidefinite=(2,)), [0, 1e-200, 1]),
        (Cones(semidefinite=(2,)), [1, 2 / ROOT_2 * (1 + 2**-52), 1]),
        (Cones(exponential=1), [1, 5, -1]),  # the logarithm's argument is positive
        (Cones(power=((0.5,),)), [-1, -1, 0]),
        (Cones(power=((0.5,),)), [0.5, 0.5, 1.5]),
        (Cones(power=((0.5,),)), [0.5, 0.5, -1.5]),
    ],
)
def test_point_outside_is_rejected(cones, z):
    assert not is_inside(cones, z)


def test_rounded_rank_one_matrices_are_accepted_only_if_semidefinite():
    rng = np.random.default_rng(0)
    accepted_count = 0
    for excess in np.tile(2.0 ** np.arange(-56, -44), 20):
        a, b = rng.uniform(1, 2, 2) * 10.0 ** rng.integers(-9, 9)
        z = [a * a * (1 + excess), a * b * ROOT_2, b * b]
        if is_inside(Cones(semidefinite=(2,)), z):
            accepted_count += 1
            with mpmath.workprec(300):
                assert mpmath.mpf(z[0]) * z[2] >= (mpmath.mpf(z[1]) * ROOT_2 / 2) ** 2
    assert accepted_count >= 20


def test_radii_in_one_column_of_a_matrix_add_up():
    rows, columns = np.tril_indices(5)
    radius = 0.8 * ((columns == 0) & (rows > 0))  # a perturbation with 2-norm 0.8 sqrt(2)
    assert not is_inside(Cones(semidefinite=(5,)), rows == columns, radius)


def test_each_cone_of_a_product_is_checked():
    cones = Cones(1, 2, (3,), (2,), 1, ((0.25,), (0.25, 0.5)))
    parts = [(np.array(point), np.array(inward)) for _, point, inward in BOUNDARY_POINTS.values()]
    for outside in range(-1, len(parts)):
        z = [point + (-0.1 if i == outside else 0.1) * e for i, (point, e) in enumerate(parts)]
        assert is_inside(cones, np.concatenate([[-7], *z])) == (outside == -1)

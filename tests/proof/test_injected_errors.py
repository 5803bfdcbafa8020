"""The enclosures still hold when sums and singular vectors are as wrong as their bounds allow.

Real sums are so accurate that the other error terms hide theirs, so these tests make them worse.
"""

import numpy as np
import pytest
import scipy.linalg

from cvxfqi.proof import constraints, norms, rounding, samples
from cvxfqi.proof.samples import Precision
from tests.proof import test_enclosures, test_terms, test_verifier

SUM_ERROR = 1e-7

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=[1, -1], ids=["high", "low"])
def inexact_sums(request, monkeypatch):
    def perturb(add):
        return lambda values, *starts: add(
            values + request.param * SUM_ERROR * np.abs(values), *starts
        )

    replacements = {
        "sum_columns": perturb(rounding.sum_columns),
        "sum_segments": perturb(rounding.sum_segments),
        "bound_sum_error": lambda term_count: SUM_ERROR * rounding.SAFETY,
    }
    for module in (constraints, norms, samples):
        for name in replacements.keys() & vars(module).keys():
            monkeypatch.setattr(module, name, replacements[name])
    monkeypatch.setattr(test_terms, "MAX_RELATIVE_RADIUS", 10 * SUM_ERROR)
    monkeypatch.setattr(test_verifier, "MAX_RELATIVE_GAP", 1e4 * SUM_ERROR)


def test_with_inexact_sums(inexact_sums):
    for name in ("l1", "rows", "sparse group", "one latent group", "trace"):
        test_terms.test_norms(name, trial_count=25)
    test_terms.test_box()
    test_terms.test_elastic_net()
    test_enclosures.test_weights_are_within_their_error()
    test_enclosures.test_squared_loss_and_its_minorant()
    test_enclosures.test_gradients_are_enclosed_at_an_exactly_feasible_vector(Precision.FLOAT, True)
    test_verifier.test_bounds_hold_to_the_last_bit()


@pytest.mark.parametrize("factor", [0.97, 0.1])
def test_the_trace_norm_does_not_trust_its_singular_vectors(factor, monkeypatch):
    svd = scipy.linalg.svd
    monkeypatch.setattr(
        scipy.linalg, "svd", lambda *a, **k: [factor * each for each in svd(*a, **k)]
    )
    center, radius = norms.TraceNorm(1.0).enclose_value(test_terms.make_point(np.diag([3.0, 4.0])))
    assert center + radius >= 7

"""The verifier: the only code that a proof depends on. It imports nothing else from cvxfqi.

It evaluates a point and a dual point that others found, with every rounding error bounded, and it
never searches or repairs. docs/certificate.md derives the bound.
"""

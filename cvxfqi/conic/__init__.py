"""Calls to CVXPY's conic solvers."""

"""Exercises that grade themselves, and the tests that an instructor builds one from."""

from cvxfqi.course.builtin_tests import agrees, is_prox, solves
from cvxfqi.course.exercise import Exercise, Finding
from cvxfqi.course.grading import grade
from cvxfqi.course.rates import converges
from cvxfqi.course.result import Grade

__all__ = ["Exercise", "Finding", "Grade", "agrees", "converges", "grade", "is_prox", "solves"]

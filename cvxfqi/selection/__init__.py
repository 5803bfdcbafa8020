"""Choosing lam, by paths and cross-validation, and choosing a backend."""

from cvxfqi.selection.comparison import Comparison, compare
from cvxfqi.selection.folds import CrossValidation, cross_validate
from cvxfqi.selection.paths import Path, path

__all__ = ["Comparison", "CrossValidation", "Path", "compare", "cross_validate", "path"]

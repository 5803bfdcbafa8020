"""Smaller problems with the same solution; `base.Reduction` is their interface."""

"""Validated, read-only tasks and designs, their factorizations, and feature sets."""

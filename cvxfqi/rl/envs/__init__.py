"""Environments; import each from its own module."""

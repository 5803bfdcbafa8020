"""Penalties, one per file; `base.Penalty` is their interface, and `protocols` the options."""

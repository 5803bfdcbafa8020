"""Loss functions, one per file; `base.Loss` is their interface."""

"""The Regression, its constructors and its formatting."""

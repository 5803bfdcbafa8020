"""Test cases: their type, their editable description, and the built-in suites."""

"""`python -m cvxfqi` runs the `cvxfqi` command."""

from cvxfqi.cli import main

if __name__ == "__main__":
    raise SystemExit(main())

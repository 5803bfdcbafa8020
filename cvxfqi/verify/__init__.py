"""Checking solvers: cases, verdicts, diagnoses, shrinking and reports."""

from cvxfqi.verify.cases.case import Case
from cvxfqi.verify.checking import check, judge, pytest_cases
from cvxfqi.verify.diagnosis import Diagnosis
from cvxfqi.verify.external import Command
from cvxfqi.verify.report import Report
from cvxfqi.verify.verdict import Verdict

__all__ = ["Case", "Command", "Diagnosis", "Report", "Verdict", "check", "judge", "pytest_cases"]

"""Mutation testing of the verifier: python -m validation.proof.mutations [FILE ...]

Each mutant drops one error term, one safety factor or one check from a copy of cvxfqi/proof, and
runs the verifier's unit tests. The mutants that no test notices are printed.
"""

import ast
import collections
import contextlib
import importlib.util
import io
import multiprocessing
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FILES = ("rounding", "samples", "losses", "norms", "constraints", "rank", "subspace", "verifier")
TESTS = ("injected_errors", "verifier", "enclosures", "terms", "losses")
# Conditions with these words choose between equivalent computations, and are not checks.
DISPATCH_WORDS = ("isinstance", "precision", "is_shared", "part_count")
FUNCTIONS = ("gamma", "bound_sum_error")
CONSTANTS = {"SAFETY": 1.0, "TINY": 0.0, "TINY_NORM": 0.0, "UNIT": 0.0, "LONG_UNIT": 0.0}
ERROR_WORDS = ("radius", "error", "distance", "step", "rounding", "deviation", "underflow")
TIMEOUT_SECONDS = 120


def generate_mutations(tree):
    """Yield (node, its replacement, the kind of mutation) inside the tree's functions."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    for node in dict.fromkeys(node for function in functions for node in ast.walk(function)):
        match node:
            case ast.Call(func=ast.Name(id=name)) if name in FUNCTIONS:
                yield node, ast.Constant(0.0), "rounding"
            case ast.Name(id=name) if name in CONSTANTS:
                kind = {"SAFETY": "second order", "TINY": "underflow", "TINY_NORM": "underflow"}
                yield node, ast.Constant(CONSTANTS[name]), kind.get(name, "rounding")
            case ast.BinOp(op=ast.Add() | ast.Sub(), left=left, right=right):
                for dropped, kept in [(right, left)] + [(left, right)] * isinstance(
                    node.op, ast.Add
                ):
                    if is_error_term(dropped):
                        yield node, kept, "propagated error"
            case ast.If(body=[*_, ast.Return() | ast.Raise()] | [ast.Expr()], test=test):
                if not any(word in ast.unparse(test) for word in DISPATCH_WORDS):
                    yield test, ast.Constant(False), "check"
            case ast.AugAssign(op=ast.BitAnd(), value=value):
                yield value, ast.Constant(True), "check"
            case ast.AugAssign(op=ast.Add() | ast.Sub(), value=value) if is_error_term(value):
                yield value, ast.Constant(0.0), "propagated error"


def is_error_term(node):
    text = ast.unparse(node).lower()
    is_sum = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)
    return not is_sum and not text.startswith("gamma") and any(word in text for word in ERROR_WORDS)


def run_mutant(name, index):
    """Install one mutant in this process, and exit with the status of the tests."""
    path = ROOT / f"cvxfqi/proof/{name}.py"
    tree = ast.parse(path.read_text())
    target, replacement, _ = list(generate_mutations(tree))[index]

    class Replace(ast.NodeTransformer):
        def visit(self, node):
            return replacement if node is target else self.generic_visit(node)

    spec = importlib.util.spec_from_file_location(f"cvxfqi.proof.{name}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(ast.fix_missing_locations(Replace().visit(tree)), path, "exec"), vars(module))
    keys = {"norms": "terms", "constraints": "terms", "verifier": "verifier"}
    order = sorted(TESTS, key=lambda test: test != keys.get(name, "enclosures"))
    tests = [str(ROOT / f"tests/proof/test_{test}.py") for test in order]
    with contextlib.redirect_stdout(io.StringIO()):
        sys.exit(pytest.main(["-x", "-q", "--tb=no", "-p", "no:cacheprovider", *tests]))


def main():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["numpy", "scipy.linalg", "scipy.sparse", "flint", "pytest"])
    totals, survivors = collections.Counter(), collections.Counter()
    for name in sys.argv[1:] or FILES:
        tree = ast.parse((ROOT / f"cvxfqi/proof/{name}.py").read_text())
        for index, (node, replacement, kind) in enumerate(generate_mutations(tree)):
            process = context.Process(target=run_mutant, args=(name, index))
            process.start()
            process.join(TIMEOUT_SECONDS)
            totals[kind] += 1
            if process.exitcode == 0:
                survivors[kind] += 1
                change = f"{ast.unparse(node):.70} -> {ast.unparse(replacement):.50}"
                print(f"{name}.py:{node.lineno} [{kind}] {change}", flush=True)
            process.kill()
    for kind, count in totals.items():
        print(f"{kind}: {count - survivors[kind]} of {count} detected")


if __name__ == "__main__":
    main()

"""A Python function, read for the simulator."""

import ast
import inspect
from types import FunctionType
from typing import Any

import numpy as np

from kernelbook.core.errors import InputError
from kernelbook.core.trace import SourceLine
from kernelbook.devices.cuda_language import outer_names

# For each place where paths meet, the variables that must take a wider type there.
Widenings = dict[Any, dict[str, np.dtype]]


class Source:
    def __init__(self, function: FunctionType) -> None:
        self.tree = _parse(function)
        self.signature = inspect.signature(function)
        self.outer = outer_names(function)
        code = function.__code__
        self.assigned = frozenset(code.co_varnames + code.co_cellvars)
        nodes = list(ast.walk(self.tree))
        self.lines = {
            node: SourceLine(code.co_filename, node.lineno, code.co_name)
            for node in nodes
            if isinstance(node, ast.stmt)
        }
        self.targets: dict[ast.expr, str] = {}  # `tile = cuda.shared.array(...)` names the array
        for node in nodes:
            if isinstance(node, ast.Assign):
                names, values = (getattr(n, "elts", [n]) for n in (node.targets[0], node.value))
                self.targets.update(zip(values, map(ast.unparse, names), strict=False))
        self.widenings: dict[tuple, Widenings] = {}  # by the types of the arguments

    def is_constant(self, test: ast.expr) -> bool:
        """Whether a compiler knows the answer, and so drops the branch that is not taken."""
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Is | ast.IsNot):
            return True
        return not any(isinstance(n, ast.Name) and n.id in self.assigned for n in ast.walk(test))


def _parse(function: FunctionType) -> ast.FunctionDef:
    try:
        lines, first = inspect.getsourcelines(function.__code__)
        # Under an `if`, indented source parses as it stands, whatever its comments and strings.
        indented = lines[0][0].isspace()
        tree: Any = ast.parse("if 1:\n" * indented + "".join(lines)).body[0]
        tree = ast.increment_lineno(tree.body[0] if indented else tree, first - 1 - indented)
    except (OSError, SyntaxError):
        tree = None
    if not isinstance(tree, ast.FunctionDef) or tree.name != function.__code__.co_name:
        raise InputError(
            f"The simulator reads a kernel's source, and cannot find that of {function.__name__}. "
            "Define it with `def`, in a file or a notebook cell."
        )
    return tree

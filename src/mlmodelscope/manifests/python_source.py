"""What a piece of Python defines, imports and uses, learnt by compiling it. Nothing here runs it."""

import ast
import symtable
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


@dataclass(frozen=True)
class Outline:
    definitions: dict[str, ast.AST]
    """The statement that last binds each top-level name."""
    imports: dict[str, int]
    """Top-level modules, each with the line that first imports it."""
    bound: frozenset[str]
    """Globals that the source sets anywhere."""
    used: frozenset[str]
    """Globals that it reads. Empty where `import *` hides which of them are set."""


@lru_cache(maxsize=256)
def outline(code: str) -> Outline:
    """Raises SyntaxError where the code does not compile."""
    try:
        with warnings.catch_warnings(action="ignore"):
            try:
                tree = ast.parse(code, "<hook>")
            except SyntaxError as error:
                tree = _parse_as_oldest_python(code, error)
                bound, used = set[str](), set[str]()
            else:
                # Some errors, such as `return` outside a function, are found only after parsing.
                compile(code, "<hook>", "exec", dont_inherit=True)
                bound, used = _globals(symtable.symtable(code, "<hook>", "exec"))
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "it is nested too deeply") from None
    definitions = {name: node for node in _statements(tree, nested=False) for name in _bound_names(node)}
    imports: dict[str, int] = {}
    for node in _statements(tree, nested=True):
        if isinstance(node, ast.Import):
            for alias in node.names:
                imports.setdefault(alias.name.partition(".")[0], node.lineno)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            imports.setdefault(node.module.partition(".")[0], node.lineno)
    return Outline(definitions, imports, frozenset(bound), frozenset(() if "*" in definitions else used))


def accepts(function: ast.FunctionDef, count: int) -> bool:
    """Whether the function can be called with this many positional arguments."""
    arguments = function.args
    positional = len(arguments.posonlyargs) + len(arguments.args)
    enough = count >= positional - len(arguments.defaults) and None not in arguments.kw_defaults
    return enough and (count <= positional or arguments.vararg is not None)


def returns_nothing(function: ast.FunctionDef) -> bool:
    return not any(
        isinstance(node, ast.Raise) or (isinstance(node, ast.Return) and node.value)
        for node in _statements(function, nested=False)
    )


def returned_values(function: ast.FunctionDef) -> list[ast.expr]:
    statements = _statements(function, nested=False)
    return [node.value for node in statements if isinstance(node, ast.Return) and node.value]


def _parse_as_oldest_python(code: str, error: SyntaxError) -> ast.Module:
    # Old frameworks run on Python 3.6, where `async` is an ordinary name.
    try:
        return ast.parse(code, "<hook>", feature_version=(3, 6))
    except SyntaxError:
        raise error from None


def _statements(parent: ast.AST, *, nested: bool) -> Iterator[ast.AST]:
    """The statements in a block, in order; with `nested`, also those inside its functions and classes."""
    pending = list(reversed(getattr(parent, "body", ())))
    while pending:
        yield (node := pending.pop())
        if nested or not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            pending += reversed([child for block in _BLOCKS for child in getattr(node, block, ())])


def _bound_names(node: ast.AST) -> list[str]:
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        return [node.name]
    if isinstance(node, ast.Import | ast.ImportFrom):
        return [alias.asname or alias.name for alias in node.names]
    if isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        names = [name for target in targets for name in getattr(target, "elts", [target])]
        return [name.id for name in names if isinstance(name, ast.Name)]
    return []


def _globals(module: symtable.SymbolTable) -> tuple[set[str], set[str]]:
    bound, used = set(), set()
    pending = [module]
    while pending:
        table = pending.pop()
        pending += table.get_children()
        for symbol in table.get_symbols():
            if table is module or symbol.is_global():
                if symbol.is_assigned() or symbol.is_imported() or symbol.is_parameter():
                    bound.add(symbol.get_name())
                elif symbol.is_referenced():
                    used.add(symbol.get_name())
    return bound, used

"""What a Python file says, apart from comments, docstrings, layout and the Python version."""

import ast
import re
from collections.abc import Iterator

SPEAKS = ("print", "warnings.warn")
SENTENCE = re.compile(r"([A-Za-z']{2,}[,;:.]? ){2}[A-Za-z]{2,}")  # three words in a row


def meaning(node: object) -> object:
    """The tree as plain data. Empty fields are left out, since new Pythons add some."""
    if isinstance(node, ast.JoinedStr):  # 3.12 pads format specifications with empty strings
        return ["f", [meaning(part) for part in node.values if getattr(part, "value", 0) != ""]]
    if isinstance(node, ast.AST):
        fields = {name: meaning(value) for name, value in ast.iter_fields(node)}
        if fields.get("is_lazy") == "0":  # of an import, since 3.15
            del fields["is_lazy"]
        return [type(node).__name__, {k: v for k, v in fields.items() if v not in ("None", [])}]
    if isinstance(node, list):
        return [meaning(item) for item in node if not _is_docstring(item)]
    return ascii(node)


def imports(tree: ast.AST, package: tuple[str, ...]) -> Iterator[str]:
    """The names that may be modules, among those that a file of `package` imports."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else ()
            base = [*above, *filter(None, [node.module])]
            yield ".".join(base)
            yield from (".".join([*base, alias.name]) for alias in node.names)
        elif not isinstance(node, ast.expr):
            yield from imports(node, package)


def computation(tree: ast.AST) -> ast.AST:
    """Strip `tree` of its messages and type hints, and of the imports that only they need."""
    before = _names(tree)
    _Stripper().visit(tree)
    unused = before - _names(tree)
    return _Unimporter(unused).visit(tree)  # type: ignore[no-any-return]


class _Stripper(ast.NodeTransformer):
    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        fields = [line for line in node.body if isinstance(line, ast.AnnAssign)]
        bases = list(map(ast.unparse, node.bases))
        if "Value" in bases:  # its fields enter a key as settings
            node.body = [line for line in node.body if line not in fields]
        elif node.decorator_list or "NamedTuple" in bases:  # the order of its fields counts
            node.body = [*(ast.Expr(field.target) for field in fields), *node.body]
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return node.value and ast.Assign([node.target], self.visit(node.value))

    def visit_If(self, node: ast.If) -> ast.AST | None:
        hints_only = isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING"
        return None if hints_only else self.generic_visit(node)

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return ast.Raise(node.exc.func if isinstance(node.exc, ast.Call) else node.exc)

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        speaks = isinstance(node.value, ast.Call) and ast.unparse(node.value.func) in SPEAKS
        return None if speaks else self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        is_list = isinstance(node.value, ast.Constant)  # as in "train val test".split()
        return node if is_list else self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return ast.Constant("") if _is_sentence(node) else node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        return ast.Constant("") if any(map(_is_sentence, node.values)) else node


class _Unimporter(ast.NodeTransformer):
    def __init__(self, unused: set[str]) -> None:
        self.unused = unused

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.AST | None:
        node.names = [a for a in node.names if (a.asname or a.name) not in self.unused]
        return node if node.names else None

    visit_ImportFrom = visit_Import


def _names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _is_sentence(node: ast.AST) -> bool:
    text = node.value if isinstance(node, ast.Constant) else None
    return isinstance(text, str) and "->" not in text and bool(SENTENCE.search(text))  # no einsum


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)

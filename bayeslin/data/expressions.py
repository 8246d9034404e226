"""The Python expressions inside a formula: which columns they read, and whether they are safe."""

import ast
from collections.abc import Collection

from bayeslin.errors import DataError

_ARITHMETIC = "log log2 log10 log1p exp exp2 expm1 sqrt abs square sin cos tan tanh floor ceil"
SAVED_NAMES = frozenset(
    [
        "log",
        "log2",
        "log10",
        "exp",
        "exp2",
        "exp10",
        "sqrt",
        "abs",
        "poly",
        "bs",
        "cr",
        "cc",
        "cs",
        "scale",
        "center",
        "standardize",
        "I",
        "C",
        "Q",
    ]
    + ["Treatment", "Sum", "Helmert", "Diff", "Poly"]
    + [f"contr.{name}" for name in ["treatment", "sum", "helmert", "diff", "poly"]]
    + [f"np.{name}" for name in f"{_ARITHMETIC} minimum maximum power where clip pi e".split()]
)
_PLAIN_SYNTAX = (
    ast.Expression | ast.BinOp | ast.UnaryOp | ast.Compare | ast.List | ast.Tuple | ast.keyword
) | (ast.operator | ast.unaryop | ast.cmpop | ast.Load)


def parse(expression: str) -> tuple[ast.Expression, dict[str, str]]:
    """The tree that formulaic would evaluate, and its stand-ins for names in backticks."""
    from formulaic.utils.code import sanitize_variable_names

    aliases: dict[str, str] = {}
    return ast.parse(sanitize_variable_names(expression, {}, aliases), mode="eval"), aliases


def columns_read(expression: str, available: Collection[str]) -> list[tuple[str, bool]]:
    """Each name that must be a column, and whether it is there as `C(name)`."""
    tree, aliases = parse(expression)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    functions = {id(call.func) for call in calls}
    in_category = {id(call.args[0]) for call in calls if _is_call(call, "C")}
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and id(node) not in functions:
            name = aliases.get(node.id, node.id)
            if name in available or name not in {*SAVED_NAMES, "np", "contr"}:
                found.append((name, id(node) in in_category))
        elif isinstance(node, ast.Call) and _is_call(node, "Q"):
            found.append((str(getattr(node.args[0], "value", "")), id(node) in in_category))
    return found


def _is_call(call: ast.Call, name: str) -> bool:
    return isinstance(call.func, ast.Name) and call.func.id == name and bool(call.args)


def check_safe(expression: str, columns: Collection[str]) -> None:
    """Allow only arithmetic on columns and constants, and the transforms in `SAVED_NAMES`."""
    tree, aliases = parse(expression)

    def is_safe(node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            return aliases.get(node.id, node.id) in columns or node.id in SAVED_NAMES
        if isinstance(node, ast.Attribute):
            return ast.unparse(node) in SAVED_NAMES
        if isinstance(node, ast.Constant):
            # formulaic pastes a call's text into a string of code, so a quote could break out.
            return isinstance(node.value, int | float | None) or (
                isinstance(node.value, str) and not set(node.value) & set("\"'`\\")
            )
        listed = isinstance(node, ast.Call) and ast.unparse(node.func) in SAVED_NAMES
        children = ast.iter_child_nodes(node)
        return (listed or isinstance(node, _PLAIN_SYNTAX)) and all(map(is_safe, children))

    if not is_safe(tree):
        raise DataError(
            f"The formula's term {expression!r} cannot be in a saved file, because loading it "
            "would run code. Compute it as a column of the frame, or write it with arithmetic "
            f"and these: {', '.join(sorted(SAVED_NAMES))}."
        )

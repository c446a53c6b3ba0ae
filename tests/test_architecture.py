import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "dqbench"
LAYERS = [
    {"dialogue", "errors"},
    {"processes"},
    {"console", "files", "text"},
    {"plugins"},
    {"data", "scoring", "spans"},
    {"adapters", "attacks", "knowledge"},
    {"runs", "models"},
    {"reports"},
    {"cli"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "dqbench":
            yield from node.module.split(".")[1:2] or [alias.name for alias in node.names]


def test_imports_run_one_way():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).with_suffix("").parts[0]
        if not part.startswith("__"):
            for other in set(imported_parts(path)) - {part}:
                assert RANK[other] < RANK[part], f"{path} imports {other}"
                assert other != "models", f"{path} must reach the models by name"

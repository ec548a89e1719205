"""Only `app.review` reads `ReviewService.store`. Import contracts cannot check attribute access."""

import ast
from pathlib import Path

import app


def test_store_attribute_is_private_to_review_package():
    root = Path(app.__file__).parent
    paths = [path for path in root.rglob("*.py") if path.relative_to(root).parts[0] != "review"]
    violations = [
        f"{path}:{node.lineno}"
        for path in paths
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Attribute) and node.attr == "store"
    ]
    assert paths
    assert violations == []

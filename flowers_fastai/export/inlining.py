"""Makes one file of a module and of all that it uses from this package, so that it runs without the package."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from graphlib import TopologicalSorter
from importlib.util import find_spec, resolve_name
from pathlib import Path


def as_one_file(module: str) -> str:
    """The module's source, after the definitions that it needs. Those are copied as they stand, comments and all."""
    gathering = _Gathering()
    main = gathering.source(module)
    for statement in main.statements:
        gathering.take(main, statement)
    parts = [f'"""{ast.get_docstring(main.tree)}\n"""\n\n{gathering.imports()}']
    for name in TopologicalSorter(gathering.needs).static_order():
        source = gathering.source(name)
        parts.append(f"# ---- From {name}")
        parts += [source.text_of(statement) for statement in source.statements if statement in gathering.taken]
    return "\n\n\n".join(parts) + "\n"


class _Source:
    """A module: the imports at its top, and the statements after them."""

    def __init__(self, name: str) -> None:
        spec = find_spec(name)
        assert spec and spec.origin
        text = Path(spec.origin).read_text(encoding="utf-8")
        self.name, self.package, self.lines, self.tree = name, spec.parent, text.splitlines(), ast.parse(text)
        body = self.tree.body[1:]  # After the docstring.
        start = next(i for i, statement in enumerate(body) if not isinstance(statement, ast.Import | ast.ImportFrom))
        self.statements = body[start:]
        self.bindings = {name: statement for statement in body for name in _bound_by(statement)}

    def text_of(self, statement: ast.stmt) -> str:
        """With the comments and decorators above it."""
        previous = self.tree.body[self.tree.body.index(statement) - 1]
        return "\n".join(self.lines[previous.end_lineno : statement.end_lineno]).strip()


class _Gathering:
    """Follows names from statement to statement, and from module to module."""

    def __init__(self) -> None:
        self.taken: set[ast.stmt] = set()
        self.needs: dict[str, list[str]] = {}
        """For each module, those that must stand before it."""
        self._sources: dict[str, _Source] = {}
        self._modules: set[str] = set()
        self._members: dict[str, set[str]] = defaultdict(set)

    def source(self, name: str) -> _Source:
        if name not in self._sources:
            source = self._sources[name] = _Source(name)
            self.needs[name] = []
            for statement in source.statements:
                if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):  # Importing it runs this.
                    self.take(source, statement)
        return self._sources[name]

    def take(self, source: _Source, statement: ast.stmt) -> None:
        if statement not in self.taken:
            self.taken.add(statement)
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and node.id in source.bindings:
                    self._follow(source, node.id)

    def imports(self) -> str:
        """Of the libraries that the statements use."""
        plain = [f"import {module}" for module in sorted(self._modules)]
        members = [f"from {module} import {', '.join(sorted(names))}" for module, names in self._members.items()]
        return "\n".join([*plain, *sorted(members, key=str.lower)])

    def _follow(self, source: _Source, name: str) -> None:
        statement = source.bindings[name]
        if statement in source.statements:
            self.take(source, statement)
        elif isinstance(statement, ast.Import):
            self._modules.add(ast.unparse(_bound_by_import(statement)[name]))
        elif isinstance(statement, ast.ImportFrom) and statement.level:
            home = self.source(resolve_name("." * statement.level + (statement.module or ""), source.package))
            self.needs[source.name].append(home.name)
            self._follow(home, name)
        elif isinstance(statement, ast.ImportFrom):
            self._members[statement.module or ""].add(ast.unparse(_bound_by_import(statement)[name]))


def _bound_by(statement: ast.stmt) -> Iterator[str]:
    match statement:
        case ast.Import() | ast.ImportFrom():
            yield from _bound_by_import(statement)
        case ast.FunctionDef() | ast.ClassDef():
            yield statement.name
        case ast.Assign() | ast.AnnAssign() | ast.TypeAlias():
            names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            yield from (name.id for name in names if isinstance(name.ctx, ast.Store))


def _bound_by_import(statement: ast.Import | ast.ImportFrom) -> dict[str, ast.alias]:
    return {alias.asname or alias.name: alias for alias in statement.names}

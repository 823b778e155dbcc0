"""Parses a project's Python files without running them, and resolves their names."""

from __future__ import annotations

import ast
import contextlib
import functools
import io
import os
import platform
import re
import tokenize
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

MAX_FILE_BYTES, MAX_HOPS = 8 << 20, 16
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
# Each name in a scope maps to its bindings: a dotted name for an import, an expression for an alias, or None.
Bindings = dict[str, list["str | ast.expr | None"]]


class UnreadableError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def files_of(root: Path) -> Iterator[Path]:
    if not root.is_dir():
        root.stat()
        yield root
        return
    for folder, folders, names in os.walk(root):
        here = Path(folder)
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".")
            and name not in ("__pycache__", "node_modules")
            and not any((here / name / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
        )
        yield from (here / name for name in sorted(names) if name.endswith((".py", ".ipynb", ".cu", ".cuh")))


@dataclass
class Scope:
    outer: Scope | None = None
    names: Bindings = field(default_factory=dict)
    nodes: list[ast.AST] = field(default_factory=list)


def _package_of(file: Path) -> list[str]:
    parts, folder = list[str](), file.absolute().parent
    while (folder / "__init__.py").is_file() and folder != folder.parent:
        parts, folder = [folder.name, *parts], folder.parent
    return parts


class Source:
    def __init__(self, file: Path, name: str) -> None:
        self.name, self.package = name, _package_of(file)
        self.tree = self._parse(file)
        self.parents: dict[ast.AST, ast.AST] = {}
        self.scopes = [Scope()]
        self._walk()

    def _parse(self, file: Path) -> ast.Module:
        try:
            if not file.is_file() or file.stat().st_size > MAX_FILE_BYTES:
                raise UnreadableError(1, f"it is not a regular file of at most {MAX_FILE_BYTES >> 20} MiB")
            if file.suffix == ".ipynb":
                raise UnreadableError(1, "it is a notebook; convert it with `jupyter nbconvert --to script`")
            content = file.read_bytes()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(content)
            self.encoding = tokenize.detect_encoding(io.BytesIO(content).readline)[0]
            self.lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", content.decode(self.encoding))
        except SyntaxError as error:
            raise UnreadableError(error.lineno or 1, f"{error.msg}, for Python {platform.python_version()}") from error
        except (MemoryError, RecursionError) as error:
            raise UnreadableError(1, "it is nested too deeply") from error
        except (OSError, ValueError) as error:
            raise UnreadableError(1, getattr(error, "strerror", None) or str(error)) from error
        return tree

    def _walk(self) -> None:
        waiting: list[tuple[ast.AST, Scope]] = [(self.tree, self.scopes[0])]
        while waiting:
            node, scope = waiting.pop()
            scope.nodes.append(node)
            self._bind(node, scope.names)
            if isinstance(node, SCOPES):
                self.scopes.append(scope := Scope(scope))
            for child in ast.iter_child_nodes(node):
                if child._fields:  # Nodes without fields are only operators and contexts.
                    self.parents[child] = node
                    waiting.append((child, scope))

    def origin_of(self, node: ast.ImportFrom) -> str:
        above = self.package[: max(0, len(self.package) + 1 - node.level)] if node.level else []
        return ".".join([*above, *filter(None, [node.module])])

    def _bind(self, node: ast.AST, names: Bindings) -> None:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            parent = self.parents[node]
            is_alias = isinstance(parent, ast.Assign) and isinstance(parent.value, (ast.Name, ast.Attribute))
            names.setdefault(node.id, []).append(parent.value if is_alias else None)  # type: ignore[attr-defined]
        elif isinstance(node, ast.arg):
            names.setdefault(node.arg, []).append(None)
        elif isinstance(node, ast.Import):
            for alias in node.names:
                first = alias.name.partition(".")[0]
                names.setdefault(alias.asname or first, []).append(alias.name if alias.asname else first)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                names.setdefault(alias.asname or alias.name, []).append(
                    f"{self.origin_of(node)}.{alias.name}".lstrip(".")
                )


class Project:
    """Syntax trees take a kilobyte for each line, so this keeps only the top-level names of the modules in use."""

    def __init__(self, files: list[Path]) -> None:
        self.modules = {".".join([*_package_of(file), file.stem]).removesuffix(".__init__"): file for file in files}
        self._tops: dict[Path, Scope] = {}

    @functools.cached_property
    def defines_cuda_method(self) -> bool:
        """If so, `x.cuda()` may be called on something that has no `npu` method."""
        for file in self.modules.values():
            with contextlib.suppress(OSError):
                if file.is_file() and file.stat().st_size <= MAX_FILE_BYTES and b"def cuda(" in file.read_bytes():
                    return True
        return False

    def read(self, file: Path, name: str) -> Source:
        source = Source(file, name)
        self._tops[file] = Scope(names=source.scopes[0].names)
        return source

    def _top_of(self, file: Path) -> Scope:
        if file not in self._tops:
            self._tops[file] = Scope()
            with contextlib.suppress(UnreadableError):
                self.read(file, "")
        return self._tops[file]

    def resolve(self, node: ast.AST, scope: Scope, hops: int = 0) -> str | None:
        """Returns an expression's fully qualified name in the library that defines it, or None."""
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes, node = [node.attr, *attributes], node.value
        if not isinstance(node, ast.Name):
            return None
        while node.id not in scope.names and scope.outer:
            scope = scope.outer
        return self._follow(scope, node.id, attributes, hops)

    def _follow(self, scope: Scope, name: str, attributes: list[str], hops: int) -> str | None:
        meanings = [meaning for meaning in scope.names.get(name, []) if meaning is not None]
        if not meanings or hops > MAX_HOPS:
            return None
        meaning = meanings[-1]  # The walk runs backwards, so this is the first binding in the file.
        start = meaning if isinstance(meaning, str) else self.resolve(meaning, scope, hops + 1)
        if start is None:
            return None
        parts = [*start.split("."), *attributes]
        # Another module of the project may just re-export the name.
        for size in range(len(parts) - 1, 0, -1):
            if (file := self.modules.get(".".join(parts[:size]))) and parts[size] in self._top_of(file).names:
                return self._follow(self._top_of(file), parts[size], parts[size + 1 :], hops + 1)
        return ".".join(parts)

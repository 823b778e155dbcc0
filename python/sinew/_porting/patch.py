"""Turns one file's edits into a patch for `git apply` or `patch -p1`."""

from __future__ import annotations

import ast
import difflib
import re

from .edits import Edit
from .sources import Source

IMPORT_LINES = ("try:", "    import torch_npu  # noqa: F401", "except ImportError:", "    pass")


def _import_edit(source: Source) -> Edit | None:
    """Adds `import torch_npu` after the first top-level import of torch.

    PyTorch 2.5 and later import it automatically, but that can be turned off.
    """
    if "torch_npu" in source.scopes[0].names:
        return None
    for node in source.tree.body:
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        names += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
        if any(name.partition(".")[0] == "torch" for name in names) and node.end_lineno:
            line = source.lines[node.end_lineno - 1]
            text = line.rstrip("\r\n")
            end = len(text.encode())
            return Edit(node.end_lineno, end, end, "".join((line[len(text) :] or "\n") + own for own in IMPORT_LINES))
    return None


def patch_of(source: Source, edits: set[Edit]) -> str:
    """Returns a unified diff, in which bytes that are not UTF-8 appear as surrogate escapes."""
    if not edits:
        return ""
    lines = list(source.lines)
    if added := _import_edit(source):
        edits = edits | {added}
    for edit in sorted(edits, reverse=True):
        line = lines[edit.line - 1].encode()
        lines[edit.line - 1] = (line[: edit.start] + edit.text.encode() + line[edit.end :]).decode()
    before, after = (
        re.findall(r"[^\n]*\n|[^\n]+", "".join(own).encode(source.encoding).decode(errors="surrogateescape"))
        for own in (source.lines, lines)
    )
    tab = "\t" if " " in source.name else ""
    changes = difflib.unified_diff(before, after, f"a/{source.name}{tab}", f"b/{source.name}{tab}")
    return "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in changes)

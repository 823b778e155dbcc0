"""Finds the changes for an NPU that are certain to be right. None of them changes what the code does on a CPU."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from . import ascend
from .sources import SCOPES, Project, Scope, Source

# These fail without a GPU, so code that calls them unguarded cannot be meant for a CPU.
NEEDS_DEVICE = ("synchronize", "set_device", "current_device", "current_stream", "Stream", "Event", "CUDAGraph")
HOUSEKEEPING = (*NEEDS_DEVICE, "manual_seed", "manual_seed_all", "empty_cache")
NAMES_GPU = re.compile(r"(?i)cuda|gpu|nccl")
# A file that catches PyTorch's error for a missing GPU may be probing for one.
EXPECTS_NO_GPU = re.compile(r"(except|suppress)\b[^:\n]*(AssertionError|RuntimeError)")


@dataclass(frozen=True, order=True)
class Edit:
    """A replacement within one line. Columns count UTF-8 bytes, as they do in Python's parser."""

    line: int
    start: int
    end: int
    text: str


Edits = dict[ast.AST, Edit]


class _Editor:
    """Each method returns the edits that convert a node completely, or None if it cannot."""

    def __init__(self, source: Source, project: Project, scope: Scope) -> None:
        self.source, self.project, self.scope = source, project, scope

    def _replace(self, node: ast.expr, pattern: str, text: str, key: ast.AST | None = None) -> Edits | None:
        """Replaces the pattern's last match in the node's last line. An aliased name may not match."""
        line = node.end_lineno or node.lineno
        start = node.col_offset if line == node.lineno else 0
        found = list(re.finditer(pattern.encode(), self.source.lines[line - 1].encode()[start : node.end_col_offset]))
        return {key or node: Edit(line, start + found[-1].start(), start + found[-1].end(), text)} if found else None

    def _called(self, node: ast.AST) -> str:
        return self.project.resolve(node.func, self.scope) or "" if isinstance(node, ast.Call) else ""

    def _device(self, node: ast.expr | None) -> Edits | None:
        if isinstance(node, ast.Call) and self._called(node) == "torch.device" and node.args:
            return self._device(node.args[0])
        # Before Python 3.12, each part of an f-string reports the position of the whole string.
        text = node.values[0] if isinstance(node, ast.JoinedStr) and node.values else node
        if node and isinstance(text, ast.Constant) and re.fullmatch(r"cuda(:\d*)?", str(text.value)):
            return self._replace(node, r"(?<=['\"])cuda(?=[:'\"])", "npu", text)
        return None

    def _cuda_call(self, node: ast.AST, members: tuple[str, ...]) -> Edits | None:
        module, _, member = self._called(node).rpartition(".")
        if not isinstance(node, ast.Call) or module != "torch.cuda" or member not in members:
            return None
        if any(NAMES_GPU.search(ast.unparse(argument)) for argument in [*node.args, *node.keywords]):
            return None
        return self._replace(node.func, rf"(?<=\.)cuda\.{member}$", f"npu.{ascend.RENAMED.get(member, member)}")

    def _plain_call(self, node: ast.Call) -> Edits | None:
        called, method = self._called(node), getattr(node.func, "attr", "")
        named = {word.arg: word.value for word in node.keywords}
        first = node.args[0] if node.args else None
        if method == "cuda" and not called and not self.project.defines_cuda_method:
            return self._replace(node.func, "cuda$", "npu")
        if method == "to" and not called:
            return self._device(first or named.get("device"))
        if called == "torch.distributed.init_process_group" and (backend := first or named.get("backend")):
            return self._replace(backend, "nccl", "hccl") if getattr(backend, "value", "") == "nccl" else None
        if called.startswith("torch.") and called.count(".") == 1 and "device" in named:
            return self._device(named["device"])
        return self._cuda_call(node, NEEDS_DEVICE)

    def _statement(self, node: ast.stmt) -> Edits | None:
        if isinstance(node, (ast.Assign, ast.AnnAssign, ast.Return)):
            return self._device(node.value)
        return self._cuda_call(node.value, HOUSEKEEPING) if isinstance(node, ast.Expr) else None

    def _choice(self, node: ast.If | ast.IfExp) -> Edits | None:
        """Converts a test of `is_available` that does nothing but choose or prepare the device."""
        test = node.test
        if not isinstance(test, ast.Call) or self._called(test) != "torch.cuda.is_available":
            return None
        torch = ast.unparse(test.func).rpartition(".cuda.")[0]
        # torch.npu exists only where torch_npu is installed.
        asked = f'hasattr({torch}, "npu") and {torch}.npu.is_available'
        parts = [self._replace(test.func, rf"^{re.escape(torch)}\.cuda\.is_available$", asked)]
        parts += [self._device(node.body)] if isinstance(node, ast.IfExp) else map(self._statement, node.body)
        return None if None in parts else {key: edit for part in parts if part for key, edit in part.items()}

    def _is_guarded(self, node: ast.AST) -> bool:
        """Tells whether the code runs only if there is a GPU, or expects to fail without one."""
        while (parent := self.source.parents.get(node)) and not isinstance(parent, SCOPES):
            tests = (
                parent.values
                if isinstance(parent, ast.BoolOp)
                else [getattr(parent, "test", getattr(parent, "subject", None))]
            )
            if isinstance(parent, ast.Try) or any(
                test and test is not node and NAMES_GPU.search(ast.unparse(test)) for test in tests
            ):
                return True
            node = parent
        return False

    def find(self) -> Iterator[Edits]:
        for node in self.scope.nodes:
            if isinstance(node, (ast.Call, ast.If, ast.IfExp)):
                edits = self._plain_call(node) if isinstance(node, ast.Call) else self._choice(node)
                if edits and not self._is_guarded(node):
                    yield edits


def certain_edits(source: Source, project: Project) -> Edits:
    """Maps the node of each finding that can be patched to its edit."""
    text = "".join(source.lines)
    if not NAMES_GPU.search(text) or EXPECTS_NO_GPU.search(text):
        return {}
    found = (edits for scope in source.scopes for edits in _Editor(source, project, scope).find())
    return {node: edit for edits in found for node, edit in edits.items()}

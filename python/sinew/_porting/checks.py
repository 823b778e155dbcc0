"""Applies the rules of `sinew scan` to one file."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, replace

from . import ascend
from .edits import Edit, certain_edits
from .sources import Project, Scope, Source

FLOAT64 = ("torch.float64", "torch.double", "torch.DoubleTensor", "torch.complex128", "torch.cdouble")
FLOAT64_REMEDY = "An NPU computes float64 in float32. Use float32, or compute on the host if the precision matters."
EXTENSIONS = re.compile(r"torch\.utils\.cpp_extension\.(CUDAExtension|load|load_inline)")
EXTENSION_REMEDY = "Keep a plain PyTorch path, or rewrite the kernel in Ascend C."
VARIABLES = {
    "CUDA_VISIBLE_DEVICES": "ASCEND_RT_VISIBLE_DEVICES",
    "CUDA_LAUNCH_BLOCKING": "ASCEND_LAUNCH_BLOCKING",
    "PYTORCH_CUDA_ALLOC_CONF": "PYTORCH_NPU_ALLOC_CONF",
}
MATMULS = ("matmul", "bmm", "einsum", "baddbmm")


@dataclass
class Finding:
    file: str
    line: int | None
    kind: str
    what: str
    remedy: str
    operator: str | None = None
    edit: Edit | None = None


def _ties_to_cuda(finding: Finding) -> bool:
    is_only_ignored = finding.what in VARIABLES or finding.what.startswith(("torch.backends.", "NCCL_"))
    return finding.kind in ("library", "extension", "cuda-only", "nccl") and not is_only_ignored


def _called(node: ast.AST) -> str:
    """Returns the last component of the called function's name."""
    function = node.func if isinstance(node, ast.Call) else None
    return (
        function.attr if isinstance(function, ast.Attribute) else function.id if isinstance(function, ast.Name) else ""
    )


def _is_keyword(word: ast.keyword, name: str, value: str) -> bool:
    return word.arg == name and isinstance(word.value, (ast.Name, ast.Constant)) and ast.unparse(word.value) == value


class Checker:
    def __init__(self, source: Source, project: Project, operators: ascend.Operators) -> None:
        self.source, self.project, self.operators = source, project, operators
        self.findings: list[Finding] = []
        self.methods: list[ast.Attribute] = []
        self.uses_torch = False
        self.edits = certain_edits(source, project)
        for scope in source.scopes:
            for node in scope.nodes:
                if isinstance(node, (ast.Name, ast.Attribute)):
                    self._check_name(node, scope)
                elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                    self._check_text(node, node.value)
                elif isinstance(node, (ast.Import, ast.ImportFrom)):
                    self._check_import(node)
                elif isinstance(node, ast.Call):
                    self._check_dynamic(node, scope)
        for method in self.methods:
            self._check_method(method)
        for scope in source.scopes if self.uses_torch else []:
            self._check_patterns(scope)
        # Code that is half converted is worse than code that is not, so a file is patched whole or not at all.
        if any(_ties_to_cuda(finding) and not finding.edit for finding in self.findings):
            self.findings = [replace(finding, edit=None) for finding in self.findings]

    def _add(self, node: ast.AST, kind: str, what: str, remedy: str, operator: str | None = None) -> None:
        line = node.end_lineno if isinstance(node, ast.Attribute) else node.lineno  # type: ignore[attr-defined]
        self.findings.append(Finding(self.source.name, line, kind, what, remedy, operator, self.edits.get(node)))

    def _is_compared(self, node: ast.AST) -> bool:
        parent = self.source.parents[node]
        return (
            self._is_compared(parent)
            if isinstance(parent, (ast.Tuple, ast.List, ast.Set))
            else isinstance(parent, ast.Compare)
        )

    def _check_name(self, node: ast.Name | ast.Attribute, scope: Scope) -> None:
        parent = self.source.parents[node]
        if isinstance(parent, ast.Attribute) or not isinstance(node.ctx, ast.Load):
            return
        is_called = isinstance(parent, ast.Call) and parent.func is node
        name = self.project.resolve(node, scope)
        if name is None:
            if isinstance(node, ast.Attribute) and (is_called or node.attr == "is_cuda"):
                self.methods.append(node)
            return
        if not name.startswith("torch."):
            return
        self.uses_torch = True
        if is_called and any(_is_keyword(word, "dtype", "float") for word in getattr(parent, "keywords", [])):
            self._add(node, "float64", "dtype=float", FLOAT64_REMEDY)
        if name in FLOAT64:
            self._check_float64(node, name)
        elif name.startswith("torch.cuda"):
            self._check_cuda(node, name)
        elif name.startswith(("torch.backends.cud", "torch.version.cuda", "torch.profiler.ProfilerActivity.CUDA")):
            self._add(
                node,
                "cuda-only",
                name,
                "This has no effect on an NPU. Look for its equivalent in torch.npu or torch_npu.profiler.",
            )
        elif name == "torch.nn.DataParallel" and is_called:
            self._add(node, "cuda-only", name, "Use DistributedDataParallel.")
        elif EXTENSIONS.fullmatch(name):
            self._add(node, "extension", name, EXTENSION_REMEDY)
        elif name.endswith(("Backend.NCCL", "is_nccl_available", "ProcessGroupNCCL")):
            self._add(node, "nccl", name, 'Use the "hccl" back end.')
        elif name == "torch.optim.AdamW" and is_called:
            self._add(node, "fusion", name, "Pass fused=True, or use torch_npu.optim.NpuFusedAdamW.")
        elif name.startswith("torch.ops.") and not name.startswith(("torch.ops.aten", "torch.ops.npu")):
            self._add(
                node, "unknown", name, "This operator comes from another library. Check whether it has an NPU kernel."
            )
        elif is_called and (operator := ascend.operator_of(name.removeprefix("torch."))):
            self._check_operator(node, name, operator)

    def _check_float64(self, node: ast.expr, name: str) -> None:
        parent = self.source.parents[node]
        call = self.source.parents[parent] if isinstance(parent, ast.keyword) else parent
        if self._is_compared(node) or any(
            _is_keyword(word, "device", "'cpu'") for word in getattr(call, "keywords", [])
        ):
            return
        self._add(node, "float64", name, FLOAT64_REMEDY)

    def _check_operator(self, node: ast.AST, name: str, operator: str) -> None:
        verdict = self.operators.judge(operator)
        if verdict == "fallback":
            remedy = ascend.REMEDIES.get(
                operator,
                "This operator copies its inputs and runs on the host. Keep it out of the hot loop, "
                "or use other operators.",
            )
            self._add(node, "fallback", f"{name} (aten::{operator})", remedy, operator)
        elif verdict == "unknown":
            self._add(
                node,
                "unknown",
                name,
                "This operator is not in any operator list that was found. Try it on the NPU.",
                operator,
            )

    def _check_cuda(self, node: ast.expr, name: str) -> None:
        member = [*name.split("."), ""][2]
        if ascend.ONLY_CUDA.fullmatch(member):
            self._add(
                node,
                "nccl" if member == "nccl" else "cuda-only",
                name,
                "torch.npu has no equivalent. Skip this call on an NPU.",
            )
            return
        equivalent = name.replace("cuda", "npu", 1).replace(member, ascend.RENAMED.get(member, member))
        self._add(node, "cuda-only", name, f"Use {equivalent}.")

    def _check_method(self, node: ast.Attribute) -> None:
        """Checks a method by its name alone, because the scan cannot tell whether the object is a tensor."""
        if node.attr == "cuda":
            self._add(node, "cuda-only", ".cuda", "Use .npu.")
        elif node.attr == "is_cuda":
            self._add(node, "cuda-only", ".is_cuda", "Use .is_npu, unless this guards code that only CUDA can run.")
        elif node.attr == "double" and self.uses_torch:
            self._add(node, "float64", ".double()", FLOAT64_REMEDY)
        elif self.uses_torch and self.operators.judge(operator := ascend.CALLS.get(node.attr, node.attr)) == "fallback":
            self._add(
                node,
                "unknown",
                f".{node.attr}()",
                f"If the object is a tensor, this calls aten::{operator}, which runs on the host.",
                operator,
            )

    def _check_text(self, node: ast.Constant, text: str) -> None:
        parent = self.source.parents[node]
        if isinstance(parent, ast.Expr):
            return
        is_at_start = not isinstance(parent, ast.JoinedStr) or parent.values[0] is node
        if re.fullmatch(r"cuda(:\d*)?", text) and is_at_start:
            self._add(node, "cuda-only", f'"{text}"', 'Use the device "npu".')
        elif re.fullmatch(r"(?i)((cpu:gloo,)?cuda:)?nccl", text):
            self._add(node, "nccl", f'"{text}"', 'Use the "hccl" back end.')
        elif text in VARIABLES:
            self._add(node, "cuda-only", text, f"The Ascend equivalent is {VARIABLES[text]}.")
        elif re.fullmatch(r"torch\.cuda\.\w+Tensor", text):
            self._add(node, "cuda-only", text, "Pass a dtype and a device instead.")
        elif re.fullmatch(r"NCCL_\w+", text):
            self._add(node, "nccl", text, "HCCL ignores this variable, and has its own HCCL_* variables.")

    def _check_import(self, node: ast.Import | ast.ImportFrom) -> None:
        start = "" if isinstance(node, ast.Import) else self.source.origin_of(node) + "."
        names = [start + alias.name for alias in node.names]
        self.uses_torch |= any(name.partition(".")[0] == "torch" for name in names)
        for library, remedy in ascend.CUDA_LIBRARIES.items():
            if library not in self.project.modules and any(f"{name}.".startswith(f"{library}.") for name in names):
                self._add(node, "library", library, remedy)
        for alias, name in zip(node.names, names, strict=True):
            if f"{name}.".startswith("torch.cuda.") and (start or alias.asname):
                self._add(alias, "cuda-only", name, "Import it from torch_npu.npu.")
        if re.fullmatch(r"torch\b.*\*", names[0]):
            self._add(
                node, "unknown", names[0], "The scan does not follow wildcard imports. Import by name, and scan again."
            )

    def _check_dynamic(self, node: ast.Call, scope: Scope) -> None:
        if isinstance(node.func, ast.Name) and node.args:
            is_of_torch = node.func.id == "getattr" and (self.project.resolve(node.args[0], scope) or "").startswith(
                "torch"
            )
            if is_of_torch or node.func.id in ("eval", "exec"):
                self._add(
                    node,
                    "unknown",
                    f"{node.func.id}(...)",
                    "The target is known only at run time. Pass --profile to check what ran.",
                )

    def _check_patterns(self, scope: Scope) -> None:
        calls = [node for node in scope.nodes if isinstance(node, ast.Call)]
        words = [_called(call) for call in calls]
        operations = [node for node in scope.nodes if isinstance(node, ast.BinOp)]
        matmuls = sum(word in MATMULS for word in words) + sum(isinstance(node.op, ast.MatMult) for node in operations)
        for call, word in zip(calls, words, strict=True):
            parts = getattr(call.args[0], "elts", []) if call.args else []
            if word in ("cat", "concat") and len(parts) == 2 and isinstance(getattr(parts[0], "op", None), ast.USub):
                self._add(call, "fusion", "a rotary embedding's halves", "Call torch_npu.npu_rotary_mul.")
            elif word == "rsqrt" and "mean" in words:
                self._add(call, "fusion", "an RMS norm", "Call torch_npu.npu_rms_norm. For Gemma, pass 1 + weight.")
            elif word == "softmax" and matmuls >= 2:
                self._add(call, "fusion", "an attention", "Call scaled_dot_product_attention with a bool mask.")
        for node in operations:
            if isinstance(node.op, ast.Mult) and re.fullmatch("silu|gelu|act|act_fn", _called(node.left)):
                self._add(
                    node,
                    "fusion",
                    "a gated activation",
                    "Concatenate the two weights, and call torch_npu.npu_swiglu or npu_geglu.",
                )

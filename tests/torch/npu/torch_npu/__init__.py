"""Stands in for torch_npu. The list of operators and their schemas are read from the real wheel.

NPU_DOUBLE=310P makes it that chip. As `inexact` it resizes wrongly, and as `forgetful` its replays skip an operator.
They fail once the file that NPU_DOUBLE_FAILS_WITH names exists.
"""

import ctypes
import os
import types
from pathlib import Path

import torch
import yaml

from . import operators

WHEEL = next(Path(__file__).resolve().parents[4].glob(".deps/ascend/lib/python3.??/site-packages/torch_npu"))

_listed = yaml.load((WHEEL / "csrc/aten/npu_native_functions_by_codegen.yaml").read_bytes(), yaml.CSafeLoader)
_schemas = {
    kind: {
        (schema := entry if isinstance(entry, str) else entry["func"]).split("(")[0]: schema for entry in _listed[kind]
    }
    for kind in ("supported", "autograd", "custom")
}
LISTED = {f"aten::{name}" for name in [*_schemas["supported"], *_schemas["autograd"]]} | {
    f"npu::{name}" for name in _schemas["custom"]
}

_device = ctypes.CDLL(os.environ["NPU_DOUBLE_LIBRARY"])
_device.npu_double_start()
torch._register_device_module("npu", types.ModuleType("npu"))
_library = torch.library.Library("npu", "DEF")


def _define(name):
    _library.define(_schemas["custom"][name])
    arguments = getattr(torch.ops.npu, name).default._schema.arguments

    def kernel(*positional, **named):
        given = {argument.name: argument.default_value for argument in arguments}
        given |= dict(zip(given, positional, strict=False)) | named
        return getattr(operators, name)(types.SimpleNamespace(**given))

    _library.impl(name, kernel, "CPU")
    _device.npu_double_add(b"npu", name.encode())


for _name in dir(operators):
    if _name.startswith("npu_"):
        _define(_name)
for _name in LISTED & set(torch._C._dispatch_get_all_op_names()):
    if _name.startswith("aten::"):
        _device.npu_double_add(b"aten", _name.removeprefix("aten::").encode())

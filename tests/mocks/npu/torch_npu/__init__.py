"""Stands in for torch_npu. The list of operators and their schemas are read from the real wheel.

NPU_DOUBLE=310P makes it that chip. As `inexact` it resizes wrongly, as `forgetful` its replays skip an operator,
and as `slow-resize` it cannot capture the resizing. They fail once the file that NPU_DOUBLE_FAILS_WITH names exists.
The attention of training adds its number of keys to the file that NPU_DOUBLE_KEY_LENGTHS names.
"""

import ctypes
import os
import types
from pathlib import Path

import torch
import yaml
from torch.utils._pytree import tree_map_only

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
_module = types.ModuleType("npu")
_nothing = (
    "set_device",
    "synchronize",
    "empty_cache",
    "reset_peak_memory_stats",
    "max_memory_allocated",
    "memory_reserved",
    "current_device",
)
vars(_module).update(dict.fromkeys(_nothing, lambda *device: 0), is_available=lambda: False)
_module.set_compile_mode = lambda jit_compile=False: _device.npu_double_set_compile_mode(int(jit_compile))
torch._register_device_module("npu", _module)
_library = torch.library.Library("npu", "DEF")


def _define(name):
    _library.define(_schemas["custom"][name])
    arguments = getattr(torch.ops.npu, name).default._schema.arguments

    def kernel(*positional, **named):
        given = {argument.name: argument.default_value for argument in arguments}
        given |= dict(zip(given, positional, strict=False)) | named
        if name == "npu_fusion_attention_v3" and "NPU_DOUBLE_KEY_LENGTHS" in os.environ:
            with Path(os.environ["NPU_DOUBLE_KEY_LENGTHS"]).open("a") as log:
                print(given["key"].shape[2], file=log)
        return getattr(operators, name)(types.SimpleNamespace(**given))

    def with_gradient(*positional, **named):
        """Autograd follows the double's own operators, on the host."""
        if not (torch.is_grad_enabled() and positional[0].requires_grad):
            with torch._C._AutoDispatchBelowAutograd():
                return getattr(torch.ops.npu, name)(*positional, **named)
        on_host = tree_map_only(torch.Tensor, torch.Tensor.cpu, (positional, named))
        results = tree_map_only(torch.Tensor, lambda tensor: tensor.to("npu"), kernel(*on_host[0], **on_host[1]))
        return (
            tree_map_only(torch.Tensor, torch.Tensor.detach, results)
            if os.environ.get("NPU_DOUBLE") == "no-gradients"
            else results
        )

    _library.impl(name, kernel, "CPU")
    if name in ("npu_rms_norm", "npu_rotary_mul", "npu_fusion_attention_v3"):
        _library.impl(name, with_gradient, "AutogradPrivateUse1")
    _device.npu_double_add(b"npu", name.encode())


for _name in dir(operators):
    if _name.startswith("npu_"):
        _define(_name)
for _name in LISTED & set(torch._C._dispatch_get_all_op_names()):
    # One that only calls others is left to do so, so that autograd follows it.
    is_composite = torch._C._dispatch_has_kernel_for_dispatch_key(_name, "CompositeImplicitAutograd")
    if _name.startswith("aten::") and not is_composite:
        _device.npu_double_add(b"aten", _name.removeprefix("aten::").encode())

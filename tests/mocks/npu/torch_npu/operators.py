"""Huawei's fused operators as its guides describe them, with their rules. `a` has the schema's arguments."""

import os

import torch

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32)
ALL_TOKENS = 2**31 - 1


def _require(holds, rule):
    if not holds:
        raise RuntimeError(f"against the guide: {rule}")


def _is_310p():
    return os.environ.get("NPU_DOUBLE") == "310P"


def npu_rotary_mul(a):
    x = a.self
    _require(x.dim() == 4 and x.dtype in FLOATS and a.rotary_mode == "half", "four axes of floats")
    b, s, n, d = x.shape
    _require(d % 2 == 0 and d < 896 and max(b, n) < 1000, "D is even and under 896, and B and N under 1000")
    _require(
        a.r1.shape == a.r2.shape and a.r1.shape in [(1, s, 1, d), (b, s, 1, d), x.shape],
        "angles are 1S1D, BS1D or BSND",
    )
    cos, sin = (angles.to(x.dtype).float() for angles in (a.r1, a.r2))
    first, second = x.float().chunk(2, -1)
    return (x * cos + torch.cat([-second, first], -1) * sin).to(x.dtype)


def _rms_norm(x, gamma, epsilon):
    _require(x.dtype in FLOATS and 0 < gamma.dim() < x.dim(), "floats, and gamma has fewer axes")
    _require(gamma.shape == x.shape[-gamma.dim() :], "gamma has the input's last axes")
    rstd = (x.float().square().mean(list(range(-gamma.dim(), 0)), keepdim=True) + epsilon).rsqrt()
    return (x * rstd * gamma).to(x.dtype), rstd


def npu_rms_norm(a):
    _require(a.gamma.dtype == a.self.dtype or (a.gamma.dtype == torch.float32 and not _is_310p()), "gamma's type")
    return _rms_norm(a.self, a.gamma, a.epsilon)


def npu_add_rms_norm(a):
    _require(a.x1.dtype == a.x2.dtype == a.gamma.dtype and a.x1.shape == a.x2.shape, "one type and one shape")
    total = a.x1 + a.x2
    return *_rms_norm(total, a.gamma, a.epsilon), total


def npu_add_layer_norm(a):
    _require(
        a.x1.dtype == a.x2.dtype == a.gamma.dtype == a.beta.dtype and a.x1.shape == a.x2.shape, "one type and one shape"
    )
    total = a.x1 + a.x2
    normed, mean, rstd = torch.native_layer_norm(
        total.float(), a.gamma.shape, a.gamma.float(), a.beta.float(), a.epsilon
    )
    return normed.to(total.dtype), mean, rstd, total if a.additional_output else torch.full_like(total, torch.nan)


def npu_geglu(a):
    left, right = a.self.float().chunk(2, a.dim)
    gate, up = (left, right) if a.activate_left else (right, left)
    bent = torch.nn.functional.gelu(gate, approximate=["none", "tanh"][a.approximate])
    return (bent * up).to(a.self.dtype), bent.to(a.self.dtype)


def npu_swiglu(a):
    _require(not _is_310p(), "a 310P has no swiglu")
    _require(a.self.is_contiguous(), "contiguous input")
    left, right = a.self.float().chunk(2, a.dim)
    return (left * left.sigmoid() * right).to(a.self.dtype)


def _attend(a, heads, scale, before, after):
    _require(a.input_layout in ("BSND", "BNSD") and a.sparse_mode == 0, "a layout and a mode that this double knows")
    _require(a.query.dtype == a.key.dtype == a.value.dtype and a.key.shape == a.value.shape, "keys and values alike")
    heads_first = (lambda x: x.transpose(1, 2)) if a.input_layout == "BSND" else (lambda x: x)
    q, k, v = (heads_first(x).float() for x in (a.query, a.key, a.value))
    (b, n, rows, d), keys = q.shape, k.shape[2]
    _require(n == heads and n <= 256 and k.shape[0] == b, "the heads are as stated, and the batches equal")
    _require(d <= 512 and d % 16 == 0, "the head size is a multiple of 16, up to 512")
    k, v = (x.repeat_interleave(n // k.shape[1], 1) for x in (k, v))
    scores = q @ k.transpose(2, 3) * scale
    if (mask := a.atten_mask) is not None:
        _require(mask.dtype in (torch.bool, torch.uint8, torch.int8), "a mask is never additive")
        _require(
            mask.is_contiguous() and mask.shape in [(rows, keys), (1, 1, rows, keys), (b, 1, rows, keys)],
            "a whole mask",
        )
        ahead = torch.arange(keys) - torch.arange(rows)[:, None]
        hidden = mask.bool() | (ahead > after) | (-ahead > before)
        _require(not hidden.all(-1).any(), "no row is wholly masked")
        scores = scores.masked_fill(hidden, -torch.inf)
    return heads_first(scores.softmax(-1) @ v).to(a.query.dtype).contiguous()


def npu_prompt_flash_attention(a):
    _require(a.query.dtype in HALVES, "float16 or bfloat16")
    _require(all(x.is_contiguous() for x in (a.query, a.key, a.value)), "contiguous operands")
    key_heads = a.key.shape[a.input_layout.index("N")]
    _require(key_heads == (a.num_key_value_heads or a.num_heads) and a.num_heads <= 64 * key_heads, "the keys' heads")
    if _is_310p():
        _require(key_heads == a.num_heads, "a 310P has no grouped heads")
        _require(a.pre_tokens == ALL_TOKENS and a.next_tokens in (0, ALL_TOKENS), "a 310P has no other band")
        rows, keys = (x.shape[a.input_layout.index("S")] for x in (a.query, a.key))
        _require(a.atten_mask is None or (rows == keys and rows % 128 == 0), "a 310P masks only squares of 128")
    return _attend(a, a.num_heads, a.scale_value, a.pre_tokens, a.next_tokens)


def npu_fusion_attention_v3(a):
    _require(not _is_310p(), "a 310P has no fusion_attention")
    _require(a.input_layout == "BNSD" and a.keep_prob == 1, "only BNSD can be captured")
    return _attend(a, a.head_num, a.scale, a.pre_tockens, a.next_tockens), *(torch.zeros(1) for _ in range(5))

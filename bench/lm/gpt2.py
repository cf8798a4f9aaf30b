"""The PyTorch side of bench/tensor.ts: the baseline's training step, on the same weights and batch.

Usage: gpt2.py STATE_FILE SETTINGS_JSON. Runs one step per line on stdin, and prints its duration and loss as JSON.
"""

import json
import sys
import time
from pathlib import Path

import torch
import torch.nn.functional as F

settings = json.loads(sys.argv[2])
device, shape, dropout_rate = settings["device"], settings["shape"], settings["dropout"]
torch.set_num_threads(1)


def read_state(path):
    data = bytearray(Path(path).read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        first, last = (start + offset for offset in entry["data_offsets"])
        dtype = {"F32": torch.float32, "I64": torch.int64}[entry["dtype"]]
        yield name, torch.frombuffer(data[first:last], dtype=dtype).view(entry["shape"]).to(device, copy=True)


weights = dict(read_state(sys.argv[1]))
inputs, targets = weights.pop("inputs"), weights.pop("targets")
for weight in weights.values():
    weight.requires_grad_()


def linear(name, x):
    return F.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])


def norm(name, x):
    return F.layer_norm(x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"])


def compute_loss(inputs, targets):
    batch_size, position_count = inputs.shape
    position_embeddings = F.embedding(torch.arange(position_count, device=device), weights["places.weight"])
    x = F.dropout(F.embedding(inputs, weights["tokens.weight"]) + position_embeddings, dropout_rate)
    for block in (f"blocks.{layer}" for layer in range(shape["layers"])):
        parts = linear(f"{block}.qkv", norm(f"{block}.attention_norm", x)).chunk(3, -1)
        heads = [part.view(batch_size, position_count, shape["heads"], -1).transpose(1, 2) for part in parts]
        attended = F.scaled_dot_product_attention(*heads, dropout_p=dropout_rate, is_causal=True)
        x = x + F.dropout(linear(f"{block}.merge", attended.transpose(1, 2).flatten(2)), dropout_rate)
        x = x + F.dropout(linear(f"{block}.down", F.gelu(linear(f"{block}.up", norm(f"{block}.mlp_norm", x)))), dropout_rate)
    return F.cross_entropy(F.linear(norm("final_norm", x).flatten(0, 1), weights["tokens.weight"]), targets)


forward = torch.compile(compute_loss) if settings["compile"] else compute_loss
parameter_groups = [
    {"params": [weight for weight in weights.values() if weight.dim() > 1], "weight_decay": 0.1},
    {"params": [weight for weight in weights.values() if weight.dim() == 1], "weight_decay": 0},
]
optimizer = torch.optim.AdamW(parameter_groups, lr=settings["rate"], betas=(0.9, 0.95), fused=True)
clock = time.perf_counter if device == "cuda" else time.thread_time

for _ in sys.stdin:
    start = clock()
    with torch.autocast(device, torch.bfloat16, enabled=settings["precision"] == "bfloat16"):
        loss = forward(inputs, targets)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(weights.values(), 1)
    optimizer.step()
    optimizer.zero_grad()
    nats = loss.item()
    print(json.dumps({"ms": 1000 * (clock() - start), "nats": nats}), flush=True)

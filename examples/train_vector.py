"""Trains tabletop_v1 in PyTorch, on shards from `tiltyard policy collect`, and writes an entry directory.

    tiltyard policy collect --out shards --seconds 300
    python examples/train_vector.py shards py-policy --steps 5000
    tiltyard policy eval py-policy

Requires torch and safetensors. `Policy` must match the validator's forward pass; the code after it can change freely.
In stored tensor names, `thing` denotes an object, `visit` its interaction features, and `lesson` a demonstration index.
"""

import argparse
import json
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor

Tensors = dict[str, Tensor]

MANIFEST = json.loads((Path(__file__).parent / "../assets/tabletop_v1.json").read_text())
WIDTH, HEAD_COUNT, MODE_COUNT, SOFTMAX_SHARPNESS = 64, 2, 9, 16
LATEST, UNOCCLUDED, HUE, POSITION, POSE = [0, 12, 13], [1, 14, 15], slice(39, 43), [0, 3, 4], [0, 3, 4, 1]


def layer_norm(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])


def create_padding_mask(objects: Tensor) -> Tensor:
    return (objects[:, None, :, -1] - 1) * 1e4


def compute_planar_length(offsets: Tensor) -> Tensor:
    return (offsets[..., :2].square().sum(-1, True) + 1e-6).sqrt()


def encode_multi_scale(offsets: Tensor, gains: list[float]) -> Tensor:
    row = torch.cat([offsets, compute_planar_length(offsets)], -1).flatten(2)
    return torch.cat([row * gain for gain in gains], -1).tanh()


def mirror_left_arm(x: Tensor, odd_columns: slice | list[int]) -> Tensor:
    """Negates `odd_columns` of `x` [B, 2, any, columns] for the left arm."""
    signs = x.new_ones(2, 1, x.shape[-1])
    signs[0, :, odd_columns] = -1
    return x * signs


def decode_proposals(raw: Tensor, selected: Tensor, anchors: Tensor, direction: Tensor, yaw: Tensor) -> Tensor:
    """Returns one waypoint per mode: a convex combination of measured positions and yaws, plus offsets."""
    object_yaws = selected[..., [4, 5, 8, 9]] / raw.new_tensor([2, 1, 2, 1])
    square, long, unoccluded_square, unoccluded_long = object_yaws.unbind(-1)
    bearing = torch.atan2(-direction.prod(-1), direction[..., 1].square() + 1e-4)
    subject_square, target_square, subject_long, target_long = *unoccluded_square.unbind(2), *unoccluded_long.unbind(2)
    aligned_yaws = yaw + target_square - square[..., 0], yaw + target_long - long[..., 0]
    yaws = torch.stack(
        [yaw, subject_square, subject_long, target_square, target_long, *aligned_yaws, bearing, yaw * 0], -1
    )
    sin, cos, top_offsets = subject_square.sin(), subject_square.cos(), 0.3 * selected[..., [3, 17, 7, 22]]
    axes = torch.cat(
        [direction, torch.stack([cos, sin, -sin, cos], -1), top_offsets[:, :, 0], top_offsets[:, :, 1, 2:]], -1
    )
    parts = raw.unflatten(-1, (MODE_COUNT, -1)).split([7, 7, 9, 6, 4, 1], -1)
    planar_logits, height_logits, yaw_logits, axis_offsets, pose_offset, grip = parts
    xy = (2 * planar_logits).softmax(-1) @ anchors[..., :2] + 0.3 * axis_offsets @ axes.unflatten(-1, (-1, 2))
    z = (2 * height_logits).softmax(-1) @ anchors[..., 2:]
    pose = torch.cat([xy, z, (2 * yaw_logits).softmax(-1) @ yaws[..., None]], -1)
    return torch.cat([pose + 0.3 * pose_offset, grip], -1)


class Policy:
    def __init__(self, weights: Tensors) -> None:
        self.weights = weights

    def linear(self, name: str, *inputs: Tensor) -> Tensor:
        return F.linear(torch.cat(inputs, -1), self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def feed_forward(self, name: str, x: Tensor) -> Tensor:
        return x + self.linear(f"{name}.down", self.linear(f"{name}.up", layer_norm(x)).relu())

    def attention_block(self, name: str, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = self.linear(f"{name}.qkv", layer_norm(x)).unflatten(-1, (3, HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, mask[:, None]).transpose(1, 2).flatten(2)
        return self.feed_forward(name, x + self.linear(f"{name}.out", attended))

    def __call__(
        self,
        demo_objects: Tensor,
        demo_interactions: Tensor,
        objects: Tensor,
        arms: Tensor,
        pointers: Tensor | None = None,
    ) -> Tensors:
        demo_mask, mask = create_padding_mask(demo_objects), create_padding_mask(objects)

        # Encode the demonstration as one token per object.
        interactions = self.linear("demo.moment", self.linear("demo.visit", demo_interactions).relu()).amax(2)
        demo_tokens = self.linear("demo.thing", demo_objects, interactions)
        demo_tokens = layer_norm(self.attention_block("demo.block", demo_tokens, demo_mask))
        summary = (demo_tokens + demo_mask.mT).amax(1) - 1
        summaries = summary[:, None].expand(-1, 2, -1)

        # Match scene objects to demonstration objects, then select each arm's subject and target.
        embeddings = self.linear("scene.thing", objects)
        hue, demo_hue = objects[..., HUE], demo_objects[..., HUE]
        hue_similarity = 2 * hue @ demo_hue.mT - demo_hue.square().sum(-1)[:, None]
        match = 8 * hue_similarity + self.linear("scene.match", embeddings) @ demo_tokens.mT / WIDTH + demo_mask
        tokens = torch.cat([self.linear("scene.arm", arms, summaries), embeddings + match.softmax(-1) @ demo_tokens], 1)
        for name in ["scene.block0", "scene.block1"]:
            tokens = self.attention_block(name, tokens, F.pad(mask, (2, 0)))
        arm_tokens, object_tokens = layer_norm(tokens).tensor_split([2], 1)
        scores = self.linear("scene.point", arm_tokens).view(-1, 4, WIDTH) @ object_tokens.mT * WIDTH**-0.5
        logits = F.pad(scores + mask, (1, 0)).unflatten(1, (2, 2))
        if pointers is None:
            pointer_weights = (SOFTMAX_SHARPNESS * logits).softmax(-1)
        else:
            pointer_weights = F.one_hot(pointers, logits.shape[-1]).float()
        selected = mirror_left_arm(pointer_weights[..., 1:] @ objects[:, None], slice(0, 12))

        # Propose one waypoint per mode, then compute the mode logits.
        arm_pairs = mirror_left_arm(torch.stack([arms, arms.flip(1)], 2), slice(0, 3))
        arm_position, other_position = arm_pairs[..., POSITION].unbind(2)
        subject, target = selected[..., LATEST].unbind(2)
        unoccluded_subject, unoccluded_target = selected[..., UNOCCLUDED].unbind(2)
        subject_to_target = unoccluded_target - subject
        positions = [subject, unoccluded_subject, target, unoccluded_target]
        offsets = torch.stack(
            [*(position - arm_position for position in positions), subject_to_target, subject - other_position], 2
        )
        direction = subject_to_target[..., :2] / (compute_planar_length(subject_to_target) + 0.02)
        geometry = encode_multi_scale(offsets, [0.5, 3, 10]), direction
        hidden = self.linear("hand.in", arm_tokens, summaries, arm_pairs.flatten(2), selected.flatten(2), *geometry)
        hidden = layer_norm(self.feed_forward("hand.block1", self.feed_forward("hand.block0", hidden)))
        anchors = torch.stack([arm_position, *positions, arm_position + subject_to_target, arm_position * 0], 2)
        proposals = decode_proposals(
            self.linear("hand.propose", hidden), selected, anchors, direction, arm_pairs[:, :, 0, 1]
        )
        proposal_offsets = encode_multi_scale(proposals.detach()[..., :4] - arm_pairs[:, :, :1, POSE], [3, 20])
        return {
            "proposals": mirror_left_arm(proposals, [0, 3]),
            "modes": self.linear("hand.choose", self.linear("hand.weigh", hidden, proposal_offsets).relu()),
            "pointers": logits,
            "roles": self.linear("scene.role", object_tokens),
            "demo_task": self.linear("demo.task", summary),
        }

    def act(self, *inputs: Tensor) -> Tensor:
        """[B, 2, 5]: each arm's waypoint as the validator computes it, in the units of the shards' `actions`."""
        outputs = self(*inputs)
        blended = ((SOFTMAX_SHARPNESS * outputs["modes"]).softmax(-1)[:, :, None] @ outputs["proposals"]).squeeze(2)
        return torch.cat([blended[..., :4], (SOFTMAX_SHARPNESS * blended[..., 4:]).sigmoid()], -1)


def load_shards(directory: str) -> Tensors:
    shards = [load_file(path) for path in sorted(Path(directory).glob("*.safetensors"))]
    if not shards:
        raise SystemExit(f"{directory} contains no shards; create them with: tiltyard policy collect --out {directory}")
    group_count = 0
    for shard in shards:
        shard["lesson"] += group_count
        group_count += len(shard["demo_task"])
    data = {name: torch.cat([shard[name] for shard in shards]) for name in shards[0]}
    return {name: tensor if tensor.is_floating_point() else tensor.long() for name, tensor in data.items()}


def select_batch(data: Tensors, steps: Tensor) -> Tensors:
    return {name: tensor[data["lesson"][steps] if name.startswith("demo_") else steps] for name, tensor in data.items()}


def get_inputs(batch: Tensors) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return batch["demo_things"], batch["demo_visits"], batch["things"], batch["arms"]


def compute_loss(policy: Policy, batch: Tensors) -> Tensor:
    outputs = policy(*get_inputs(batch), batch["pointers"])
    proposal = outputs["proposals"].take_along_dim(batch["modes"][..., None, None], 2).squeeze(2)
    error = (proposal - batch["actions"])[..., :4].abs()
    loss = (15 * error + 0.5 * (error / 0.02).log1p()).mean()
    loss += F.binary_cross_entropy_with_logits(proposal[..., 4], batch["actions"][..., 4])
    labels = ["modes", "pointers", "roles", "demo_task"]
    return loss + sum(F.cross_entropy(outputs[name].flatten(0, -2), batch[name].flatten()) for name in labels)


def initialise_tensor(name: str, shape: list[int]) -> Tensor:
    gain = 0 if name.endswith("bias") else 0.1 if name.split(".")[-2] in ["out", "down", "match", "propose"] else 1.7
    return (2 * torch.rand(shape) - 1) * gain * math.pow(shape[-1], -0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shards")
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--start", type=Path, help="an entry directory containing the initial weights")
    args = parser.parse_args()
    if (args.out / "model.safetensors").exists():
        parser.error(f"{args.out} already contains weights; pass a different output directory")

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    data = {name: tensor.to(device) for name, tensor in load_shards(args.shards).items()}
    random_weights = {name: initialise_tensor(name, tensor["shape"]) for name, tensor in MANIFEST.items()}
    initial_weights = load_file(args.start / "model.safetensors") if args.start else random_weights
    weights = {name: tensor.to(device).requires_grad_() for name, tensor in initial_weights.items()}
    policy, optimiser = Policy(weights), torch.optim.AdamW(weights.values(), betas=(0.9, 0.99))
    for step in range(args.steps):
        optimiser.param_groups[0]["lr"] = 2e-3 * min((step + 1) / 50, 1 - step / args.steps)
        loss = compute_loss(
            policy, select_batch(data, torch.randint(len(data["lesson"]), (args.batch,), device=device))
        )
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        optimiser.step()
        if step % 100 == 0 or step == args.steps - 1:
            print(f"step {step} loss {loss.item():.3f}", flush=True)
    args.out.mkdir(parents=True, exist_ok=True)
    save_file({name: tensor.detach().cpu() for name, tensor in weights.items()}, args.out / "model.safetensors")


if __name__ == "__main__":
    main()

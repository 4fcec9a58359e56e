"""The Vision Transformer in PyTorch, with the weight names of vit-pytorch before 1.0."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cases import Description


def pair(size: int | list[int]) -> list[int]:
    return size if isinstance(size, list) else [size, size]


def split_heads(x: Tensor, heads: int) -> Tensor:
    return torch.unflatten(x, -1, (heads, -1)).transpose(-2, -3)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(-2, -3).flatten(-2)


class Patches(nn.Module):
    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.axes_lengths = {"p1": height, "p2": width}

    def forward(self, image: Tensor) -> Tensor:
        height, width = self.axes_lengths.values()
        grid = torch.unflatten(torch.unflatten(image, 3, (-1, width)), 2, (-1, height))
        return grid.permute(0, 2, 4, 3, 5, 1).flatten(3).flatten(1, 2)


class Attention(nn.Module):
    def __init__(self, dim: int, heads: int, dim_head: int) -> None:
        super().__init__()
        self.heads = heads
        self.to_qkv = nn.Linear(dim, 3 * heads * dim_head, bias=False)
        self.to_out = nn.Sequential(nn.Linear(heads * dim_head, dim))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (split_heads(part, self.heads) for part in self.to_qkv(x).chunk(3, -1))
        y: Tensor = self.to_out(join_heads(functional.scaled_dot_product_attention(q, k, v)))
        return y


class Mlp(nn.Module):
    def __init__(self, dim: int, hidden: int) -> None:
        super().__init__()
        self.net = nn.Sequential(nn.Linear(dim, hidden), nn.GELU(), nn.Identity(), nn.Linear(hidden, dim))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.net(x)
        return y


class Residual(nn.Module):
    def __init__(self, dim: int, fn: nn.Module) -> None:
        super().__init__()
        self.norm, self.fn = nn.LayerNorm(dim), fn

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = x + self.fn(self.norm(x))
        return y


class ViT(nn.Module):
    def __init__(self, spec: Description) -> None:
        super().__init__()
        dim, channels = spec["dim"], spec.get("channels", 3)
        (height, width), (patch_height, patch_width) = pair(spec["image_size"]), pair(spec["patch_size"])
        self.image_shape = (spec.get("batch", 1), channels, height, width)
        self.pool = spec.get("pool", "cls")
        self.to_patch_embedding = nn.Sequential(
            Patches(patch_height, patch_width), nn.Linear(channels * patch_height * patch_width, dim)
        )
        patches = (height // patch_height) * (width // patch_width)
        self.cls_token = nn.Parameter(torch.randn(1, 1, dim))
        self.pos_embedding = nn.Parameter(torch.randn(1, patches + 1, dim))
        blocks = (
            nn.Sequential(
                Residual(dim, Attention(dim, spec["heads"], spec.get("dim_head", 64))),
                Residual(dim, Mlp(dim, spec["mlp_dim"])),
            )
            for _ in range(spec["depth"])
        )
        self.transformer = nn.ModuleDict({"layers": nn.Sequential(*blocks)})
        self.mlp_head = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, spec["num_classes"]))

    def random_inputs(self) -> dict[str, Tensor]:
        return {"image": torch.randn(self.image_shape)}

    def forward(self, image: Tensor) -> Tensor:
        x = self.to_patch_embedding(image)
        x = torch.cat([self.cls_token.expand(len(x), -1, -1), x], 1) + self.pos_embedding
        x = self.transformer["layers"](x)
        logits: Tensor = self.mlp_head(x.mean(1) if self.pool == "mean" else x[:, 0])
        return logits

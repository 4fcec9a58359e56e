"""The two example stacks of models/, in PyTorch."""

import torch
from torch import Tensor, nn

from axial import Attention, Performer, SoftTiedAttention
from cases import Description

WIDTH, HIDDEN = 384, 1536


class Block(nn.Module):
    """On [sequences, tokens, width]."""

    def __init__(self, attention: Attention, activation: nn.Module) -> None:
        super().__init__()
        self.norm1, self.attention, self.norm2 = nn.LayerNorm(WIDTH), attention, nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, HIDDEN), activation, nn.Linear(HIDDEN, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.norm1(x))
        y: Tensor = x + self.mlp(self.norm2(x))
        return y


class PerformerViT(nn.Module):
    def __init__(self, spec: Description) -> None:
        super().__init__()
        self.shape = (spec["counts"]["batch"], 3, 1024, 1024)
        self.patches = nn.Conv2d(3, WIDTH, 16, stride=16)
        self.positions = nn.Parameter(torch.randn(64 * 64, WIDTH))
        self.blocks = nn.Sequential(
            *(Block(Performer(WIDTH, 6, {"nb_features": 128}), nn.GELU()) for _ in range(6))
        )
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 1000)

    def random_inputs(self) -> dict[str, Tensor]:
        return {"image": torch.randn(self.shape)}

    def forward(self, image: Tensor) -> Tensor:
        tokens = self.blocks(self.patches(image).flatten(2).transpose(1, 2) + self.positions)
        logits: Tensor = self.head(self.norm(tokens.mean(1)))
        return logits


class MsaBlock(nn.Module):
    def __init__(self, spec: Description) -> None:
        super().__init__()
        self.shape = (*(spec["counts"][name] for name in ("batch", "sequences", "residues")), WIDTH)
        self.rows = Block(SoftTiedAttention(WIDTH, 12), nn.ReLU(inplace=True))
        self.columns = Block(Performer(WIDTH, 12, {"nb_features": 64}), nn.ReLU(inplace=True))

    def random_inputs(self) -> dict[str, Tensor]:
        return {"msa": torch.randn(self.shape)}

    def forward(self, msa: Tensor) -> Tensor:
        return torch.stack(
            [self.columns(self.rows(feature_map).transpose(0, 1)).transpose(0, 1) for feature_map in msa]
        )

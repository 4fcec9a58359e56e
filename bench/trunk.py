"""RoseTTAFold's three-track block, distance heads and two-track network in PyTorch, with their weight names.

Each takes a batch of one. Feature maps stay channels-last, the fastest layout for convolutions.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from axial import Attention, AxialEncoder, Norm, Performer, SoftTiedAttention, broadcast_to_pairs
from cases import Description
from vit import join_heads, split_heads

OUTER_WIDTH = 32  # the width of each operand of the outer product
BINS = {"dist": 37, "omega": 37, "theta": 37, "phi": 19}


def make_group(**modules: nn.Module) -> Any:
    return nn.ModuleDict(modules)


def encoder(layer: nn.Module) -> Any:
    return make_group(layers=nn.Sequential(layer))


def make_attention(width: int, heads: int, options: Description | None) -> Attention:
    return (
        Attention(width, heads) if options is None else Performer(width, heads, {"nb_features": 64} | options)
    )


def feed_forward(width: int, spec: Description) -> dict[str, nn.Module]:
    return {
        "linear1": nn.Linear(width, width * spec["r_ff"]),
        "linear2": nn.Linear(width * spec["r_ff"], width),
    }


def add_feed_forward(x: Tensor, norm: nn.Module, linears: Any) -> Tensor:
    y: Tensor = x + linears.linear2(linears.linear1(norm(x)).relu_())
    return y


def symmetrize(pairs: Tensor) -> Tensor:
    return (pairs + pairs.transpose(0, 1)) * 0.5


def sum_outer_products(left: Tensor, right: Tensor) -> Tensor:
    products = left.flatten(1).T @ right.flatten(1)
    return products.view(left.shape[1], OUTER_WIDTH, -1, OUTER_WIDTH).transpose(1, 2).flatten(2)


def attend_interleaved(scores: Tensor, values: Tensor) -> Tensor:
    sequences, length, _ = values.shape
    heads = scores.shape[-1]
    by_head = values.view(sequences, length, -1, heads).permute(3, 1, 0, 2).flatten(2)
    output = scores.permute(2, 0, 1).softmax(-1) @ by_head
    return output.view(heads, length, sequences, -1).permute(2, 1, 3, 0).flatten(2)


def convolution(inputs: int, outputs: int, size: int, dilation: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, size, padding=dilation * (size // 2), dilation=dilation, bias=False)


def norm_and_elu(width: int) -> list[nn.Module]:
    return [nn.InstanceNorm2d(width, eps=1e-6, affine=True), nn.ELU(inplace=True)]


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module, then: nn.Module) -> None:
        super().__init__()
        self.layer, self.then = nn.Sequential(*layers), then

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.then(x + self.layer(x))
        return y


def residual_block(width: int, dilation: int) -> Residual:
    first, second = (convolution(width, width, 3, dilation) for _ in range(2))
    return Residual(
        first, *norm_and_elu(width), nn.Identity(), second, norm_and_elu(width)[0], then=nn.ELU(inplace=True)
    )


def bottleneck(width: int) -> Residual:
    half = width // 2
    down = [*norm_and_elu(width), convolution(width, half, 1)]
    across = [*norm_and_elu(half), convolution(half, half, 3)]
    up = [*norm_and_elu(half), nn.Identity(), convolution(half, width, 1)]
    return Residual(*down, *across, *up, then=nn.Identity())


class ChannelsLast(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layer = nn.Sequential(*layers)

    def forward(self, pairs: Tensor) -> Tensor:
        feature_maps: Tensor = self.layer(pairs[None].permute(0, 3, 1, 2))
        return feature_maps[0].permute(1, 2, 0)


def pair_update(inputs: int, spec: Description) -> ChannelsLast:
    width = spec["d_pair"]
    blocks = (residual_block(width, 2 ** (index % 4)) for index in range(spec.get("n_resblock", 1)))
    return ChannelsLast(convolution(inputs, width, 1), *norm_and_elu(width), *blocks)


def make_heads(width: int, body: Callable[[], nn.Module]) -> dict[str, nn.Module]:
    return {f"resnet_{name}": ChannelsLast(body(), nn.Conv2d(width, bins, 1)) for name, bins in BINS.items()}


class MsaToMsa(nn.Module):
    def __init__(self, spec: Description) -> None:
        super().__init__()
        width, heads = spec["d_msa"], spec["n_head_msa"]
        self.encoder_1, self.encoder_2 = (
            encoder(
                make_group(
                    attn=attention,
                    norm1=Norm(width),
                    norm2=Norm(width),
                    ff=make_group(**feed_forward(width, spec)),
                )
            )
            for attention in (
                SoftTiedAttention(width, heads),
                make_attention(width, heads, spec.get("performer_N_opts")),
            )
        )

    def forward(self, msa: Tensor) -> tuple[Tensor, Tensor]:
        first, second = self.encoder_1.layers[0], self.encoder_2.layers[0]
        tied, x = first.attn, first.norm1(msa[0])
        q, k, v = (split_heads(layer(x), tied.heads) for layer in (tied.to_query, tied.to_key, tied.to_value))
        joined_q, joined_k, joined_v = (
            t.permute(1, 2, 0, 3).flatten(2) for t in (q * tied.get_sequence_weights(x), k, v)
        )
        attention = (joined_q @ joined_k.transpose(1, 2) / math.sqrt(q.shape[-1])).softmax(-1)
        output = torch.unflatten(attention @ joined_v, 2, (len(x), -1)).permute(2, 0, 1, 3)
        x = add_feed_forward(msa[0] + tied.to_out(join_heads(output)), first.norm2, first.ff).transpose(0, 1)
        x = add_feed_forward(x + second.attn(second.norm1(x)), second.norm2, second.ff)
        return x.transpose(0, 1)[None], attention.permute(1, 2, 0)


class MsaToPair(nn.Module):
    def __init__(self, spec: Description) -> None:
        super().__init__()
        width = spec["d_pair"]
        self.norm_1, self.proj_1, self.norm_down = (
            Norm(spec["d_msa"]),
            nn.Linear(spec["d_msa"], OUTER_WIDTH),
            Norm(OUTER_WIDTH),
        )
        self.encoder = make_group(
            to_query=nn.Linear(OUTER_WIDTH, OUTER_WIDTH), to_key=nn.Linear(OUTER_WIDTH, OUTER_WIDTH)
        )
        self.coevol = make_group(norm_2d=Norm(OUTER_WIDTH**2), proj_2=nn.Linear(OUTER_WIDTH**2, width))
        self.norm_new, self.norm_orig = Norm(width), Norm(width)
        self.update = pair_update(2 * width + 4 * OUTER_WIDTH + spec["n_head_msa"], spec)

    def forward(self, msa: Tensor, pair: Tensor, attention: Tensor) -> Tensor:
        x = self.norm_down(self.proj_1(self.norm_1(msa[0])))
        similarity = (self.encoder.to_query(x[:1]) / math.sqrt(OUTER_WIDTH) * self.encoder.to_key(x)).sum(
            -1, keepdim=True
        )
        weighted = similarity.softmax(0) * x
        coevolution = self.norm_new(self.coevol.proj_2(self.coevol.norm_2d(sum_outer_products(x, weighted))))
        profiles = broadcast_to_pairs(torch.cat([weighted.sum(0), x[0]], -1))
        new: Tensor = self.update(
            torch.cat([self.norm_orig(pair[0]), coevolution, *profiles, symmetrize(attention)], -1)
        )
        return new[None]


class PairToPair(nn.Module):
    def __init__(self, spec: Description) -> None:
        super().__init__()
        width, side = spec["d_pair"], spec["residues"]
        sizes = {
            "rows": side,
            "columns": side,
            "d_model": width,
            "d_ff": width * spec["r_ff"],
            "heads": spec["n_head_pair"],
        }
        self.encoder = AxialEncoder(sizes | {"performer_opts": spec.get("performer_L_opts")})

    def forward(self, pair: Tensor) -> Tensor:
        new: Tensor = self.encoder(pair)
        return new


class PairToMsa(nn.Module):
    def __init__(self, spec: Description) -> None:
        super().__init__()
        width, pair_width = spec["d_msa"], spec["d_pair"]
        attn = make_group(
            proj_pair=nn.Linear(pair_width, 4),
            proj_msa=nn.Linear(width, width),
            proj_out=nn.Linear(width, width),
        )
        ff = make_group(**feed_forward(width, spec))
        self.encoder = encoder(
            make_group(attn=attn, ff=ff, norm=Norm(pair_width), norm1=Norm(width), norm2=Norm(width))
        )

    def forward(self, pair: Tensor, msa: Tensor) -> Tensor:
        layer = self.encoder.layers[0]
        scores = layer.attn.proj_pair(layer.norm(symmetrize(pair[0])))
        x = msa[0] + layer.attn.proj_out(attend_interleaved(scores, layer.attn.proj_msa(layer.norm1(msa[0]))))
        return add_feed_forward(x, layer.norm2, layer.ff)[None]


class Block(nn.Module):
    def __init__(self, spec: Description) -> None:
        super().__init__()
        self.spec = spec
        self.msa2msa, self.msa2pair = MsaToMsa(spec), MsaToPair(spec)
        self.pair2pair, self.pair2msa = PairToPair(spec), PairToMsa(spec)

    def random_inputs(self) -> dict[str, Tensor]:
        sequences, length = self.spec["sequences"], self.spec["residues"]
        return {
            "msa": torch.randn(1, sequences, length, self.spec["d_msa"]),
            "pair": torch.randn(1, length, length, self.spec["d_pair"]),
        }

    def forward(self, msa: Tensor, pair: Tensor) -> tuple[Tensor, Tensor]:
        msa, attention = self.msa2msa(msa)
        pair = self.pair2pair(self.msa2pair(msa, pair, attention))
        return self.pair2msa(pair, msa), pair


class Distances(nn.Module):
    def __init__(self, spec: Description) -> None:
        super().__init__()
        width = spec["d_pair"]
        self.shape = 1, spec["residues"], spec["residues"], width
        self.norm, self.proj = Norm(width), nn.Linear(width, width)
        for name, head in make_heads(width, lambda: residual_block(width, 1)).items():
            self.add_module(name, head)

    def random_inputs(self) -> dict[str, Tensor]:
        return {"pair": torch.randn(self.shape)}

    def forward(self, pair: Tensor) -> tuple[Tensor, ...]:
        projected = self.proj(self.norm(pair[0]))
        symmetric = symmetrize(projected)
        logits = (
            self.get_submodule(f"resnet_{name}")(x)
            for name, x in zip(BINS, (symmetric, symmetric, projected, projected), strict=True)
        )
        return tuple(each.permute(2, 0, 1)[None] for each in logits)


class TwoEncoders(nn.Module):
    """Attention along one token axis of a feature_map, and then along the other."""

    def __init__(self, spec: Description, track: str, first_axis: int, options: tuple[str, str]) -> None:
        super().__init__()
        width, heads = spec[f"d_{track}"], spec[f"n_head_{track}"]
        self.first_axis = first_axis
        self.encoder_1, self.encoder_2 = (
            encoder(
                make_group(
                    attn=make_attention(width, heads, spec.get(key)),
                    norm1=nn.LayerNorm(width),
                    norm2=nn.LayerNorm(width),
                    **feed_forward(width, spec),
                )
            )
            for key in options
        )

    def forward(self, x: Tensor) -> Tensor:
        for layer, axis in (
            (self.encoder_1.layers[0], self.first_axis),
            (self.encoder_2.layers[0], 1 - self.first_axis),
        ):
            x = x.transpose(axis, 1)
            x = add_feed_forward(x + layer.attn(layer.norm1(x)), layer.norm2, layer).transpose(axis, 1)
        return x


def pair_encoders(spec: Description) -> TwoEncoders:
    return TwoEncoders(spec, "pair", 1, ("performer_L_opts", "performer_L_opts"))


class TwoTrackBlock(nn.Module):
    def __init__(self, spec: Description) -> None:
        super().__init__()
        width, pair_width, half = spec["d_msa"], spec["d_pair"], spec["n_head_pair"] // 2
        self.msa2msa = TwoEncoders(spec, "msa", 0, ("performer_N_opts", "performer_L_opts"))
        widths = {
            "norm_1": width,
            "norm_2d": OUTER_WIDTH**2,
            "norm_down": OUTER_WIDTH,
            "norm_new": pair_width,
            "norm_orig": pair_width,
        }
        self.msa2pair: Any = nn.Module()  # a ModuleDict has a method called update
        for name, each in widths.items():
            self.msa2pair.add_module(name, nn.LayerNorm(each))
        self.msa2pair.proj_1, self.msa2pair.proj_2 = (
            nn.Linear(width, OUTER_WIDTH),
            nn.Linear(OUTER_WIDTH**2, pair_width),
        )
        self.msa2pair.update = pair_update(2 * pair_width + 4 * OUTER_WIDTH, spec)
        self.pair2pair = pair_encoders(spec)
        norms = {"norm": nn.LayerNorm(pair_width), "norm1": nn.LayerNorm(width), "norm2": nn.LayerNorm(width)}
        linears = {f"proj_pair_{number}": nn.Linear(pair_width, half) for number in (1, 2)}
        linears |= {name: nn.Linear(width, width) for name in ("proj_msa", "proj_out")}
        self.pair2msa = make_group(
            encoder=encoder(make_group(**norms, **linears, **feed_forward(width, spec)))
        )

    def forward(self, msa: Tensor, pair: Tensor) -> tuple[Tensor, Tensor]:
        msa, up, down = self.msa2msa(msa), self.msa2pair, self.pair2msa.encoder.layers[0]
        x = up.proj_1(up.norm_1(msa))
        coevolution = up.norm_new(up.proj_2(up.norm_2d(sum_outer_products(x, x / len(x)))))
        x = up.norm_down(x)
        profiles = broadcast_to_pairs(torch.cat([x.mean(0), x[0]], -1))
        pair = self.pair2pair(up.update(torch.cat([up.norm_orig(pair), coevolution, *profiles], -1)))
        x = down.norm(pair)
        scores = torch.cat([down.proj_pair_1(x).transpose(0, 1), down.proj_pair_2(x)], -1)
        msa = msa + down.proj_out(attend_interleaved(scores, down.proj_msa(down.norm1(msa))))
        return add_feed_forward(msa, down.norm2, down), pair


class TwoTrack(nn.Module):
    """As released: one layer in each encoder, and no shared blocks. It returns only the contact map."""

    compiled_methods = ("step",)

    def __init__(self, spec: Description) -> None:
        super().__init__()
        self.sizes = spec["sequences"], spec["residues"]
        width, pair_width = spec["d_msa"], spec["d_pair"]
        self.msa_emb = make_group(emb=nn.Embedding(21, width), pos=nn.Module())
        self.msa_emb.pos.register_buffer("pe", torch.randn(1, 5000, width))
        self.pair_emb = make_group(
            emb=nn.Embedding(21, pair_width // 2), projection=nn.Linear(pair_width + 1, pair_width)
        )
        blocks = nn.ModuleList(TwoTrackBlock(spec) for _ in range(spec["n_module"]))
        self.feat_extractor = make_group(initial=pair_encoders(spec), iter_block_1=blocks)
        self.c6d_predictor = make_group(**make_heads(pair_width, lambda: bottleneck(pair_width)))

    def random_inputs(self) -> dict[str, Tensor]:
        return {"msa": torch.randint(21, (1, *self.sizes)), "idx": torch.arange(self.sizes[1])[None]}

    def step(self, block: nn.Module, msa: Tensor, pair: Tensor) -> tuple[Tensor, Tensor]:
        msa, pair = block(msa, pair)
        return msa.contiguous(), pair.contiguous()

    def forward(self, msa: Tensor, idx: Tensor) -> Tensor:
        x = self.msa_emb.emb(msa[0]) + self.msa_emb.pos.pe[0, idx[0]]
        separation = ((idx[0, :, None] - idx).abs() + 1).to(x.dtype).log()[..., None]
        pair = self.pair_emb.projection(
            torch.cat([*broadcast_to_pairs(self.pair_emb.emb(msa[0, 0])), separation], -1)
        )
        pair = self.feat_extractor.initial(pair).contiguous()
        for block in self.feat_extractor.iter_block_1:
            x, pair = self.step(block, x, pair)
        distances: Tensor = self.c6d_predictor.resnet_dist(symmetrize(pair))
        return distances.softmax(-1)[None, ..., :20].sum(-1)

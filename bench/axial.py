"""The axial encoder and the template embedding in PyTorch, with RoseTTAFold's weight names.

All sequences of a feature map are processed as one batch. The Performer uses its default ReLU features.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from cases import Description
from vit import join_heads, split_heads


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.a_2, self.b_2 = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, self.a_2.shape, self.a_2, self.b_2)


class Attention(nn.Module):
    """Along the tokens of [sequences, tokens, width]."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.to_query, self.to_key, self.to_value, self.to_out = (nn.Linear(width, width) for _ in range(4))

    def attend(self, x: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(q, k, v)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (split_heads(layer(x), self.heads) for layer in (self.to_query, self.to_key, self.to_value))
        y: Tensor = self.to_out(join_heads(self.attend(x, q, k, v)))
        return y


class TiedAttention(Attention):
    def get_sequence_weights(self, x: Tensor) -> Tensor | float:
        return 1 / math.sqrt(len(x))

    def attend(self, x: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        # Summing the scores over sequences equals concatenating the sequences along the head dimension.
        joined_q, joined_k, joined_v = (
            t.permute(1, 2, 0, 3).flatten(2) for t in (q * self.get_sequence_weights(x), k, v)
        )
        output = (joined_q @ joined_k.transpose(1, 2) / math.sqrt(q.shape[-1])).softmax(-1) @ joined_v
        return torch.unflatten(output, 2, (len(x), -1)).permute(2, 0, 1, 3)


class SoftTiedAttention(TiedAttention):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.seq_weight = nn.ModuleDict({name: nn.Linear(width, width) for name in ("to_query", "to_key")})

    def get_sequence_weights(self, x: Tensor) -> Tensor:
        first = split_heads(self.seq_weight["to_query"](x[:1]), self.heads)
        keys = split_heads(self.seq_weight["to_key"](x), self.heads)
        return (first / math.sqrt(first.shape[-1]) * keys).sum(-1, keepdim=True).softmax(0)


class Features(nn.Module):
    projection_matrix: Tensor

    def __init__(self, count: int, head_width: int) -> None:
        super().__init__()
        self.register_buffer("projection_matrix", torch.randn(count, head_width))
        self.generalized_attention, self.kernel_fn, self.no_projection = True, nn.ReLU(), False

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.projection_matrix * x.shape[-1] ** -0.25).relu_() + 1e-3


class Performer(Attention):
    def __init__(self, width: int, heads: int, options: Description) -> None:
        super().__init__(width, heads)
        head_width = width // heads
        count = options.get("nb_features") or int(head_width * math.log(head_width))
        self.fast_attention = Features(count, head_width)

    def attend(self, x: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        queries, keys = self.fast_attention(q), self.fast_attention(k)
        output: Tensor = (queries @ (keys.transpose(2, 3) @ v)) / (queries @ keys.sum(-2).unsqueeze(-1))
        return output


class AxialLayer(nn.Module):
    """On one feature map, [rows, columns, width]."""

    def __init__(self, spec: Description, width: int, hidden: int, heads: int) -> None:
        super().__init__()

        def attention(tied: bool | None, soft: bool | None = None) -> Attention:
            if tied or soft:
                return (TiedAttention if tied else SoftTiedAttention)(width, heads)
            options = spec.get("performer_opts")
            return Attention(width, heads) if options is None else Performer(width, heads, options)

        self.use_tied_row, self.use_soft_row = (
            spec.get("use_tied_row", False),
            spec.get("use_soft_row", False),
        )
        self.use_tied_col = spec.get("use_tied_col", False)
        self.attn_L, self.attn_N = (
            attention(self.use_tied_row, self.use_soft_row),
            attention(self.use_tied_col),
        )
        self.norm1, self.norm2, self.norm3 = Norm(width), Norm(width), Norm(width)
        self.ff = nn.ModuleDict({"linear1": nn.Linear(width, hidden), "linear2": nn.Linear(hidden, width)})

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attn_L(self.norm1(x))
        x = x + self.attn_N(self.norm2(x.transpose(0, 1))).transpose(0, 1)
        y: Tensor = x + self.ff["linear2"](self.ff["linear1"](self.norm3(x)).relu_())
        return y


class AxialEncoder(nn.Module):
    def __init__(self, spec: Description) -> None:
        super().__init__()
        self.shape = (spec.get("batch", 1), spec["rows"], spec["columns"], spec["d_model"])
        sizes = spec["d_model"], spec["d_ff"], spec["heads"]
        self.layers = nn.Sequential(*(AxialLayer(spec, *sizes) for _ in range(spec.get("n_layer", 1))))

    def random_inputs(self) -> dict[str, Tensor]:
        return {"x": torch.randn(self.shape)}

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([self.layers(feature_map) for feature_map in x])


def broadcast_to_pairs(values: Tensor) -> list[Tensor]:
    length = len(values)
    return [values[:, None].expand(-1, length, -1), values[None].expand(length, -1, -1)]


class Positions(nn.Module):
    div_term: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("div_term", 10000 ** -(torch.arange(0, width // 2, 2) / (width // 2)))

    def forward(self, idx: Tensor) -> Tensor:
        angles = idx[:, None] * self.div_term
        return torch.cat(broadcast_to_pairs(torch.cat([angles.sin(), angles.cos()], -1)), -1)


class TemplateEmbedding(nn.Module):
    """For one sample. Templates go one at a time, as in RoseTTAFold: that bounds the temporaries."""

    # torch.compile would otherwise unroll the loop over templates, and compile the same layer for each.
    compiled_methods = ("project", "encode", "pool")

    def __init__(self, spec: Description) -> None:
        super().__init__()
        self.sizes = spec["templates"], spec["residues"], spec.get("d_t1d", 3), spec.get("d_t2d", 10)
        width = spec.get("d_templ", 64)
        self.proj = nn.Linear(2 * self.sizes[2] + self.sizes[3] + 1, width)
        self.pos = Positions(width)
        layer = AxialLayer(spec, width, width * spec.get("r_ff", 4), spec.get("n_att_head", 4))
        self.encoder_L = nn.ModuleDict({"layers": nn.Sequential(layer)})
        self.norm, self.to_attn = Norm(width), nn.Linear(width, 1)

    def random_inputs(self) -> dict[str, Tensor]:
        templates, length, d_t1d, d_t2d = self.sizes
        return {
            "t1d": torch.randn(1, templates, length, d_t1d),
            "t2d": torch.randn(1, templates, length, length, d_t2d),
            "idx": torch.arange(length)[None],
        }

    def project(self, t1d: Tensor, t2d: Tensor, separation: Tensor) -> Tensor:
        feature_map: Tensor = self.proj(torch.cat([t2d, *broadcast_to_pairs(t1d), separation], -1))
        return feature_map

    def encode(self, feature_map: Tensor) -> tuple[Tensor, Tensor]:
        feature_map = self.encoder_L["layers"](feature_map)
        return feature_map, self.to_attn(self.norm(feature_map))

    def pool(self, feature_maps: list[Tensor], scores: list[Tensor]) -> Tensor:
        weights = torch.stack(scores).softmax(0)
        total = feature_maps[0] * weights[0]
        for feature_map, weight in zip(feature_maps[1:], weights[1:], strict=True):
            total = torch.addcmul(total, feature_map, weight)
        return total

    def forward(self, t1d: Tensor, t2d: Tensor, idx: Tensor) -> Tensor:
        separation = ((idx[0, :, None] - idx).abs() + 1).to(t2d.dtype).log()[..., None]
        feature_maps, scores = [], []
        for index in range(t1d.shape[1]):
            feature_map = self.project(t1d[0, index], t2d[0, index], separation)
            feature_map, score = self.encode(
                feature_map + self.pos(idx[0]).to(feature_map.dtype) if index == 0 else feature_map
            )
            feature_maps.append(feature_map)
            scores.append(score)
        return self.pool(feature_maps, scores)[None]

"""Benchmark cases: a description from models/ with some keys overridden, or a timm model."""

import json
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent

Description = dict[str, Any]

# The size of RoseTTAFold's MSA track, which is where it uses the tied kinds.
MSA = {"rows": 32, "columns": 138, "d_model": 384, "heads": 12, "d_ff": 1536, "performer_opts": None}

CASES: dict[str, tuple[str, Description]] = {
    "vit": ("vit", {}),
    "vit_ti16": ("vit_ti16", {}),
    "vit_s16": ("vit_s16", {}),
    "vit_b16": ("vit_b16", {}),
    "template": ("template_embedding", {"templates": 10, "residues": 138}),
    "template_large": ("template_embedding", {"templates": 25, "residues": 300}),
    "template_softmax": ("template_embedding", {"templates": 10, "residues": 138, "performer_opts": None}),
    "pair_track": ("pair_track", {}),
    "axial_softmax": ("pair_track", MSA),
    "axial_tied": ("pair_track", MSA | {"use_tied_row": True, "use_tied_col": True}),
    "axial_soft_tied": ("pair_track", MSA | {"use_soft_row": True}),
    "performer_vit": ("performer_vit", {}),
    "msa_block": ("msa_block", {}),
    "block": ("rosettafold_block", {"sequences": 128, "residues": 138}),
    "block_long": ("rosettafold_block", {"sequences": 12, "residues": 251}),
    "block_deep": ("rosettafold_block", {"sequences": 700, "residues": 45}),
    "two_track": ("rosettafold_2track", {"sequences": 256, "residues": 200}),
    "two_track_long": ("rosettafold_2track", {"sequences": 20, "residues": 301}),
    "two_track_deep": ("rosettafold_2track", {"sequences": 1500, "residues": 70}),
    "vit_s16_batch8": ("vit_s16", {"batch": 8}),
    "vit_ti16_batch32": ("vit_ti16", {"batch": 32}),
    "vit_b16_384": ("vit_b16", {"image_size": 384}),
    "vit_s14_518": ("vit_s16", {"image_size": 518, "patch_size": 14}),
    "vit_b32": ("vit_b16", {"patch_size": 32}),
    "vit_l16": ("vit_b16", {"dim": 1024, "depth": 24, "heads": 16, "mlp_dim": 4096}),
    "vit_odd": (
        "vit_s16",
        {"image_size": [176, 240], "dim": 330, "heads": 7, "dim_head": 44, "mlp_dim": 1111},
    ),
    "vit_b16_512": ("vit_b16", {"image_size": 512, "depth": 6}),
    "vit_ti16_640": ("vit_ti16", {"image_size": 640}),
    "vit_s16_1024": ("vit_s16", {"image_size": 1024, "depth": 3}),
    "vit_heads32": (
        "vit_s16",
        {"image_size": 304, "patch_size": 8, "dim": 256, "heads": 8, "dim_head": 32, "depth": 6},
    ),
    "vit_heads80": (
        "vit_s16",
        {"image_size": [448, 504], "patch_size": 14, "dim": 640, "heads": 8, "dim_head": 80, "depth": 4},
    ),
    "vit_s16_160_batch3": ("vit_s16", {"image_size": 160, "batch": 3}),
    "template_odd": ("template_embedding", {"templates": 7, "residues": 101, "d_templ": 72, "n_att_head": 3}),
}

# The architecture, the image's side and the classes.
TIMM_CASES = {
    "dinov3_s16": ("vit_small_patch16_dinov3_qkvb", 224, 0),
    "dinov3_s16_512": ("vit_small_patch16_dinov3_qkvb", 512, 0),
    "eva02_b14": ("eva02_base_patch14_224", 224, 1000),
    "beit_b16": ("beit_base_patch16_224", 224, 1000),
    "pe_core_s16": ("vit_pe_core_small_patch16_384", 384, 512),
}

GROUPS = {
    "headline": ["vit", "vit_b16", "vit_ti16", "template"],
    "axial": ["pair_track", "axial_softmax", "axial_tied", "axial_soft_tied"],
    "trunk": ["block", "block_long", "block_deep", "two_track", "two_track_long", "two_track_deep"],
    "stacks": ["performer_vit", "msa_block"],
    "modern": list(TIMM_CASES),
    "untuned": [
        *(
            "vit_s16_batch8",
            "vit_ti16_batch32",
            "vit_b16_384",
            "vit_s14_518",
            "vit_b32",
            "vit_l16",
            "vit_odd",
        ),
        *("template_odd", "template_softmax", "pair_track"),
    ],
    "long": ["vit_b16_512", "vit_ti16_640", "vit_s16_1024", "vit_heads32", "vit_heads80"],
    "short": ["vit_s16_160_batch3", "vit_b32", "vit_odd", "axial_softmax", "template_softmax"],
    "all": [*CASES, *TIMM_CASES],
}


def describe(case: str) -> Description:
    if case in TIMM_CASES:
        architecture, side, classes = TIMM_CASES[case]
        settings = {"input_size": [3, side, side], "fixed_input_size": True}
        arguments = {"img_size": side, "num_classes": classes}
        return {"architecture": architecture, "model_args": arguments, "pretrained_cfg": settings}
    model, changes = CASES[case]
    return {**json.loads((ROOT / "models" / f"{model}.json").read_text()), **changes}

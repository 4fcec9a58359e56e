"""Writes samples/ with the libraries whose files we read (torch, safetensors, numpy, pillow).

The samples are committed, so the tests need none of these. They also seed the fuzzers.
"""

import argparse
import functools
import os
import shutil
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps, PngImagePlugin
from safetensors.torch import save_file

SAMPLES = Path(__file__).parent / "samples"
GRID = torch.arange(6.0).reshape(2, 3) - 2


class RunsCommand:
    def __reduce__(self) -> tuple[Any, ...]:
        return os.system, ("touch executed",)


def training_state() -> dict[str, Any]:
    storage = torch.zeros(20)
    storage[3:15].view(3, 4)[:, ::2] = GRID.T
    return {
        "args": argparse.Namespace(rate=0.1, seed=2**70, note="x" * 1100, command=RunsCommand()),
        "score": np.float64(0.5),
        "model": {
            "plain": GRID,
            "half": GRID.half(),
            "brain": GRID.bfloat16(),
            "double": GRID.double(),
            "parameter": torch.nn.Parameter(GRID),
            "view": storage[3:15].view(3, 4)[:, ::2].T,
        },
        "history": [{7: GRID.long()}],
    }


def write_checkpoints(directory: Path) -> None:
    for protocol in (0, 1, 2, 4, 5):
        torch.save(
            training_state(),
            directory / f"stream_{protocol}.pth",
            pickle_protocol=protocol,
            _use_new_zipfile_serialization=False,
        )
    torch.save(training_state(), directory / "zip_2.pt")
    with (
        zipfile.ZipFile(directory / "zip_2.pt") as stored,
        zipfile.ZipFile(directory / "zip_deflated.ckpt", "w", zipfile.ZIP_DEFLATED) as deflated,
    ):
        for name in stored.namelist():
            deflated.writestr(name, stored.read(name))
        (directory.parent / "pickles" / "training_state.pkl").write_bytes(stored.read("zip_2/data.pkl"))

    layer = torch.nn.Linear(3, 2)
    layer.weight.data = GRID
    layer.register_buffer("kept", GRID)
    layer.register_buffer("scratch", GRID, persistent=False)
    torch.save(torch.nn.Sequential(layer, torch.nn.ReLU(), layer), directory / "module.pt")
    with zipfile.ZipFile(directory / "module.pt") as stored:
        (directory.parent / "pickles" / "module.pkl").write_bytes(stored.read("module/data.pkl"))

    tangle: dict[str, Any] = {"weight": GRID}
    tangle["self"] = tangle
    tangle["doubling"] = functools.reduce(lambda inner, _: [inner, inner], range(50), [GRID])
    tangle["last"] = GRID
    torch.save(tangle, directory / "tangle.pth", _use_new_zipfile_serialization=False)

    types = ("float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2 int64 int32 int16 int8").split()
    typed = {name: GRID.to(getattr(torch, name), copy=True) for name in types}
    torch.save(typed, directory / "types.pt")
    save_file(typed, directory / "types.safetensors", metadata={"format": "pt"})

    grid = GRID.numpy()
    np.save(directory / "fortran.npy", np.asfortranarray(grid.astype(">f8")))
    np.savez_compressed(directory / "arrays.npz", half=grid.astype("f2"), int=grid.astype("i4"), words=["a"])


def rotated(orientation: int) -> Image.Exif:
    exif = Image.Exif()
    exif[0x112] = orientation
    return exif


def write_other_formats(directory: Path, rgba: Image.Image) -> None:
    rgb = rgba.convert("RGB")
    frames = {"save_all": True, "append_images": [rgb.rotate(180)]}
    for mode in ("1", "L", "P", "RGB", "RGBA"):
        (rgba if "A" in mode else rgb).convert(mode).save(directory / f"{mode.lower()}.bmp")
    for mode in ("1", "L", "LA", "P", "RGBA", "CMYK"):
        (rgba if "A" in mode else rgb).convert(mode).save(
            directory / f"{mode.lower()}.tif", compression="tiff_lzw"
        )
    rgb.save(directory / "pages.tif", **frames)
    rgb.save(directory / "jpeg.tif", compression="jpeg")
    for orientation in (3, 6):
        rgb.save(directory / f"turned_{orientation}.tif", exif=rotated(orientation), compression="tiff_lzw")
    rgb.save(directory / "lossy.webp", exif=rotated(8))
    rgba.save(directory / "alpha.webp", lossless=True, exact=True)
    rgb.save(directory / "frames.webp", **frames)
    rgb.save(directory / "frames.gif", **frames)
    rgb.resize((17, 19)).quantize(16).save(directory / "interlaced.gif", transparency=3)


def write_odd_metadata(directory: Path, rgb: Image.Image) -> None:
    xmp = '<rdf:Description tiff:Orientation="6"/>'
    raw = rotated(5).tobytes()
    for name, key, text in (
        ("xmp", "XML:com.adobe.xmp", "<tiff:Orientation>7</tiff:Orientation>"),
        ("raw_profile", "Raw profile type exif", f"\nexif\n{len(raw)}\n{raw.hex()}\n"),
    ):
        chunks = PngImagePlugin.PngInfo()
        chunks.add_itxt(key, text)
        rgb.save(directory / f"{name}.png", pnginfo=chunks)
    rgb.save(directory / "xmp.jpg", xmp=xmp.encode(), optimize=True)
    rgb.save(directory / "xmp.webp", xmp=xmp.encode())
    rgb.save(directory / "exif_over_xmp.jpg", xmp=xmp.encode(), exif=rotated(1), optimize=True)
    (directory / "no_end.png").write_bytes((directory / "rgb.png").read_bytes()[:-12])


def write_images(directory: Path) -> None:
    noise = np.random.default_rng(0).integers(0, 256, (9, 14, 4), dtype=np.uint8)
    rgba = Image.fromarray(noise)
    rgb = rgba.convert("RGB")
    for mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
        rgba.convert(mode).save(directory / f"{mode.lower()}.png")
    for mode in ("L", "RGB"):
        rgb.convert(mode).save(directory / f"{mode.lower()}.jpg", optimize=True)
    Image.frombytes("CMYK", rgb.size, noise.tobytes()).save(directory / "cmyk.jpg", optimize=True)
    rgb.save(directory / "progressive.jpg", progressive=True)
    for orientation in range(2, 9):
        suffix = "jpg" if orientation == 6 else "png"
        rgb.resize((3, 2)).save(
            directory / f"turned_{orientation}.{suffix}", exif=rotated(orientation), optimize=True
        )
    write_other_formats(directory, rgba)
    write_odd_metadata(directory, rgb.resize((3, 2)))
    decoded = {
        p.name: ImageOps.exif_transpose(Image.open(p)).convert("RGB") for p in sorted(directory.iterdir())
    }
    for suffix in ("png", "tif"):
        Image.fromarray(noise[..., 0].astype(np.uint16) * 257).save(directory / f"gray16.{suffix}")
    resized = {
        f"{kind} {height} {width}": rgb.resize((width, height), Image.Resampling(kind))
        for kind in range(6)
        for height, width in ((4, 5), (13, 6), (9, 17))
    }
    for name, images in (("decoded", decoded), ("resized", resized)):
        arrays: dict[str, Any] = {key: np.asarray(image) for key, image in images.items()}
        np.savez_compressed(directory.parent / name, **arrays)


if __name__ == "__main__":
    shutil.rmtree(SAMPLES, ignore_errors=True)
    for name in ("tensors", "pickles", "images"):
        (SAMPLES / name).mkdir(parents=True)
    write_checkpoints(SAMPLES / "tensors")
    write_images(SAMPLES / "images")

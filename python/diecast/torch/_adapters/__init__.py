"""The module families that `replace` supports. To add one, subclass `Adapter` in a file, and list it here."""

from .._adapter import Adapter
from .rosettafold import AxialEncoderAdapter, DistanceNetworkAdapter, TemplateEmbeddingAdapter
from .rosettafold_block import BlockAdapter
from .timm import TimmFeaturesAdapter, TimmForwardAdapter
from .torchvision import TorchvisionAdapter
from .transformers import TransformersAdapter
from .vit_pytorch import VitPytorchAdapter

ADAPTERS: list[Adapter] = [
    TransformersAdapter(),
    TimmForwardAdapter(),
    TimmFeaturesAdapter(),
    TorchvisionAdapter(),
    VitPytorchAdapter(),
    TemplateEmbeddingAdapter(),
    BlockAdapter(),
    AxialEncoderAdapter(),
    DistanceNetworkAdapter(),
]

"""The four steps with which each block of RoseTTAFold's three-track network starts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from ..._compiler import import_description
from .._adapter import Adapter, Candidate, Module, Outputs, RunCompiled, UnsupportedError, has_attributes
from .rosettafold import describe_performer

_STEPS = "msa2msa", "msa2pair", "pair2pair", "pair2msa"


class _FusedSteps:
    """Proxies for the four submodules. They pass placeholders, and run one compiled call in `pair2pair`."""

    def __init__(self, run: RunCompiled) -> None:
        self._run = run
        self._placeholders = {name: object() for name in ("msa", "attention", "pair")}
        self._values: dict[str, Any] = {}
        self.is_complete = False

    def _check_arguments(self, *pairs: tuple[Any, Any]) -> None:
        if self.is_complete or any(actual is not expected for actual, expected in pairs):
            raise ValueError("unexpected data flow")

    def msa2msa(self, msa: Tensor) -> tuple[object, object]:
        self._check_arguments((self._values.get("input_msa"), None))
        self._values["input_msa"] = msa
        return self._placeholders["msa"], self._placeholders["attention"]

    def msa2pair(self, msa: object, pair: Tensor, attention: object) -> object:
        self._check_arguments(
            (msa, self._placeholders["msa"]),
            (attention, self._placeholders["attention"]),
            (self._values.get("input_pair"), None),
        )
        self._values["input_pair"] = pair
        return self._placeholders["pair"]

    def pair2pair(self, pair: object) -> Any:
        self._check_arguments((pair, self._placeholders["pair"]))
        self._values |= self._run(self._values["input_msa"], self._values["input_pair"])
        self._values["version"] = self._get_pair_version()
        return self._values["pair"]

    def pair2msa(self, pair: Tensor, msa: object) -> Any:
        is_unmodified = self._get_pair_version() == self._values["version"]
        self._check_arguments(
            (pair, self._values["pair"]), (msa, self._placeholders["msa"]), (is_unmodified, True)
        )
        self.is_complete = True
        msa = self._values["msa"]
        self._values.clear()
        return msa

    def _get_pair_version(self) -> int | None:
        pair = self._values["pair"]
        return None if pair.is_inference() else int(pair._version)


class BlockAdapter(Adapter):
    """Runs the block's own `forward`, so its remaining layers stay in PyTorch."""

    input_axes = (("batch", "sequences", "residues", None), ("batch", "residues", "residues", None))

    def matches(self, module: Module) -> bool:
        return has_attributes(module, *_STEPS) and has_attributes(module.msa2pair, "coevol")

    def get_excluded_children(self, module: Module) -> tuple[str, ...]:
        return tuple(name for name in module._modules if name not in _STEPS)

    def describe(
        self, module: Module, checkpoint: Path, inputs: Sequence[Tensor], expected: Outputs
    ) -> list[Candidate]:
        pair_layer = module.pair2pair.encoder.layers[0]
        options = {
            "n_head_pair": pair_layer.attn_L.heads,
            "performer_L_opts": describe_performer(pair_layer.attn_L, pair_layer.attn_N),
            "performer_N_opts": describe_performer(module.msa2msa.encoder_2.layers[0].attn),
        }
        return [Candidate(import_description(checkpoint) | options, {"msa": "new_msa", "pair": "new_pair"})]

    def run_reference(self, module: Module, *inputs: Tensor, **options: Any) -> Outputs:
        msa, attention = module.msa2msa(inputs[0])
        pair = module.pair2pair(module.msa2pair(msa, inputs[1], attention))
        return {"msa": module.pair2msa(pair, msa), "pair": pair}

    def call(self, module: Module, run: RunCompiled, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        steps = _FusedSteps(run)
        proxy: Any = object.__new__(type(module))
        attributes = vars(module) | {name: getattr(steps, name) for name in _STEPS}
        vars(proxy).update(attributes)
        try:
            result = type(module).forward(proxy, *args, **kwargs)
        except UnsupportedError:
            raise
        except Exception as error:
            raise UnsupportedError(
                f"its forward() does not chain {', '.join(_STEPS)} directly ({error!r})"
            ) from None
        if not steps.is_complete:
            raise UnsupportedError(f"its forward() does not call each of {', '.join(_STEPS)}")
        module.__dict__.update(
            {name: value for name, value in vars(proxy).items() if value is not attributes.get(name)}
        )
        return result

"""RoseTTAFold's three-track network, with all but its embeddings and graph layers compiled.

In network/predict_e2e.py or predict_pyRosetta.py, write `self.model = speed_up(self.model)` once the
checkpoint has been loaded, or put its one line there.
"""

import torch

import diecast.torch


def speed_up(network: torch.nn.Module) -> torch.nn.Module:
    return diecast.torch.replace(network)

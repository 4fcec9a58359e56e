"""Backpropagates through compiled code by recomputing the forward pass in PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Compute = Callable[[Sequence[Tensor]], Sequence[Tensor]]  # from the inputs
Recompute = Callable[
    [Sequence[Tensor], Sequence[Tensor]], Sequence[Tensor]
]  # from the inputs and the weights


class RecomputeGradients(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, compute: Compute, recompute: Recompute, input_count: int, *tensors: Tensor
    ) -> tuple[Tensor, ...]:
        """`tensors` are the inputs and then the weights. `recompute` must detect modified weights."""
        inputs = tensors[:input_count]
        ctx.recompute, ctx.weights = recompute, tensors[input_count:]
        # Autograd cannot save an inference tensor. None of them needs a gradient.
        ctx.save_for_backward(*(x.clone() if x.is_inference() else x for x in inputs))
        ctx.set_materialize_grads(False)
        # A view that is created here could not be modified in place.
        return tuple(output.detach() for output in compute(inputs))

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        needs_gradient = ctx.needs_input_grad[3:]
        inputs = ctx.saved_tensors
        with torch.enable_grad():
            # Differentiating by views keeps the tensors' own hooks from running twice.
            views = [
                tensor.view_as(tensor) if is_needed else tensor.detach()
                for tensor, is_needed in zip((*inputs, *ctx.weights), needs_gradient, strict=True)
            ]
            outputs = ctx.recompute(views[: len(inputs)], views[len(inputs) :])
            pairs = [
                (output, gradient)
                for output, gradient in zip(outputs, output_gradients, strict=True)
                if gradient is not None and output.requires_grad
            ]
        if not pairs:
            return (None,) * len(ctx.needs_input_grad)
        gradients = torch.autograd.grad(
            [output for output, _ in pairs],
            [view for view in views if view.requires_grad],
            [gradient for _, gradient in pairs],
            create_graph=torch.is_grad_enabled(),
            allow_unused=True,
        )
        # They may be views of one tensor, and autograd would keep them as `.grad` and accumulate in place.
        copies = (None if gradient is None else gradient.clone() for gradient in gradients)
        return None, None, None, *(next(copies) if is_needed else None for is_needed in needs_gradient)

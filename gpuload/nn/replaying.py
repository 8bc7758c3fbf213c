"""Whether the model's own backward pass can stand in for autograd's record of each step."""

import torch
from torch import nn
from torch.autograd import forward_ad

from gpuload.nn.encoder import GlimpseEncoder

_BUILT_IN_ENCODER = [GlimpseEncoder, nn.Sequential, nn.Linear, nn.ReLU, nn.Linear]


def can_replay(encoder: nn.Module, where: nn.Module, core: nn.Module) -> bool:
    """A replay works on the layers' weights, and so would miss a hook, a wrapper or a tangent."""
    layers = [where, core]
    kinds: list[type] = [nn.Linear, nn.GRUCell]
    if isinstance(encoder, GlimpseEncoder):  # A user's own is always left to autograd.
        layers += encoder.modules()
        kinds += _BUILT_IN_ENCODER
    as_built = [type(layer) for layer in layers] == kinds and not any(map(_is_hooked, layers))
    return as_built and not _is_transformed()


def _is_hooked(layer: nn.Module) -> bool:
    forward = layer._forward_pre_hooks, layer._forward_hooks
    backward = layer._backward_pre_hooks, layer._backward_hooks
    return any(len(hooks) for hooks in (*forward, *backward)) or "forward" in layer.__dict__


def _is_transformed() -> bool:
    """Torch has no public way to ask whether ``torch.func`` or forward mode is at work."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0

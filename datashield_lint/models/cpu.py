"""Make a small network run nearer to the processor's matrix rate."""

import ctypes
import platform

import torch
from torch import Tensor, nn

# Above this, a second copy of the weights costs more memory and start-up than it saves.
_MAX_PARAMETERS_TO_REORDER = 450_000_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _ReorderedLinear(nn.Module):
    """Holds its weight in oneDNN's layout, which `nn.Linear` rebuilds on every call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.reordered = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 1024)
        self.bias = linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.reordered, self.bias, "none", [], "")


def keep_freed_memory() -> None:
    """Stop glibc from returning each activation to the kernel and faulting it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)


def reorder_weights(network: nn.Module) -> None:
    """For inference only: the replaced layers take no gradient."""
    parameters = list(network.parameters())
    if (
        parameters[0].dtype != torch.bfloat16
        or sum(map(torch.numel, parameters)) > _MAX_PARAMETERS_TO_REORDER
        or not torch.backends.mkldnn.is_available()
        or not torch.ops.mkldnn._is_mkldnn_bf16_supported()
    ):
        return
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear:
                setattr(parent, name, _ReorderedLinear(child))

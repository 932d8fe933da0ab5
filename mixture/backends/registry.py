"""The backends, by the name that `--device` takes."""

from mixture.backends.base import Backend
from mixture.backends.cpu.backend import CpuBackend
from mixture.backends.cuda.backend import CudaBackend

BACKENDS: dict[str, Backend] = {
    "cpu": CpuBackend(),
    "gpu": CudaBackend(),
}

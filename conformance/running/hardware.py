"""Whether this machine has an accelerator, told from its device files alone.

Asking a framework would not do: on a machine without a TPU, libtpu asks a cloud metadata server.
"""

from __future__ import annotations

from pathlib import Path

_GOOGLE = "0x1ae0"
# The PCI ids of TPUs from v2 to TPU7x. Google's network and disk adapters have the same vendor.
_TPU_CHIPS = ("0x0027", "0x0056", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076")
_GPU_FILES = ("dev/nvidiactl", "dev/nvidia0", "dev/dxg")


def _has_tpu(root: Path) -> bool:
    return any(
        (device / "vendor").read_text().strip() == _GOOGLE
        and (device / "device").read_text().strip() in _TPU_CHIPS
        for device in root.glob("sys/bus/pci/devices/*")
    )


def missing_hardware(device: str, root: Path = Path("/")) -> str | None:
    """Say why the suite cannot run on `device` here, if it cannot."""
    if device == "tpu" and not _has_tpu(root):
        return "this machine has no TPU; to compile for one without it, run: opspec tpu"
    if device == "gpu" and not any((root / name).exists() for name in _GPU_FILES):
        return "this machine has no GPU: no NVIDIA driver is loaded"
    return None

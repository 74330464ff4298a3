"""Finding NVIDIA's libraries where pip puts them, which is not on the loader's path."""

import ctypes
import functools
import importlib.util
from contextlib import suppress
from pathlib import Path

# Each comes after those that it needs.
LIBRARIES = ["libnvrtc-builtins.so*", "libnvrtc.so*", "libcublasLt.so*", "libcublas.so*", "libnccl.so*"]


@functools.cache
def load_libraries() -> None:
    """Loads those that are installed, if the machine has a driver. Once loaded, they are found by name."""
    package = importlib.util.find_spec("nvidia")
    if package is None:
        return
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return
    for pattern in LIBRARIES:
        for folder in package.submodule_search_locations or []:
            for path in sorted(Path(folder).glob(f"*/lib/{pattern}")):
                with suppress(OSError):
                    ctypes.CDLL(str(path))

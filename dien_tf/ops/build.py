"""Compiles `ops/` against the installed TensorFlow.

The CPU library defines the ops. The GPU library only adds CUDA code to them, so a machine without a
GPU never waits for nvcc, and a failure of nvcc costs the CPU nothing.

setup.py runs this file alone, so it imports nothing from the package.
"""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import tensorflow as tf

_SHIPPED = Path(__file__).with_name("sources")
SOURCE_ROOT = _SHIPPED if _SHIPPED.is_dir() else Path(__file__).resolve().parents[2] / "ops"
_FLAGS = ["-std=c++17", "-O2", "-DNDEBUG", "-fPIC", "-ffp-contract=fast", "-fno-math-errno"]
_SUFFIXES = {".cc", ".h", ".inc", ".cu", ".cuh", ".options"}

Device = Literal["cpu", "gpu"]


class BuildError(Exception):
    """A compiler is missing or failed."""


def sources(device: Device = "cpu") -> list[Path]:
    """What the device's library is built from. The GPU's shares the CPU's headers."""
    folders = [SOURCE_ROOT, *(SOURCE_ROOT / name for name in ("bindings", "cpu", "cuda"))]
    paths = sorted(path for folder in folders for path in folder.glob("*"))
    paths = [path for path in paths if path.suffix in _SUFFIXES]
    if device == "cpu":
        return [path for path in paths if not _gpu_only(path)]
    return [path for path in paths if not _cpu_only(path)]


def nvcc() -> str | None:
    return shutil.which(os.environ.get("NVCC", "nvcc"))


def library_name(device: Device = "cpu") -> str:
    """A name that changes with the sources and with TensorFlow, which has no stable ABI."""
    abi = [flag for flag in tf.sysconfig.get_compile_flags() if not flag.startswith("-I")]
    digest = hashlib.sha256(
        repr([tf.version.GIT_VERSION, platform.machine(), abi, _FLAGS]).encode()
    )
    for path in sources(device):
        digest.update(path.read_bytes())
    return f"dien_ops_{device}-tf{tf.__version__}-{digest.hexdigest()[:16]}.so"


def compile_library(target: Path, device: Device = "cpu") -> None:
    cxx = shlex.split(os.environ.get("CXX", "c++"))
    # As system headers, TensorFlow's own warnings stay quiet.
    flags = [
        "-isystem" + flag[2:] if flag.startswith("-I") else flag
        for flag in tf.sysconfig.get_compile_flags()
    ]
    compilers = {".cc": [*cxx, *_FLAGS, *flags]}
    linker, libraries = cxx, tf.sysconfig.get_link_flags()
    if device == "gpu":
        if (cuda := nvcc()) is None:
            raise BuildError("nvcc is not on the PATH")
        compilers[".cu"] = [cuda, "--options-file", str(SOURCE_ROOT / "cuda" / "nvcc.options")]
        # TensorFlow exports cuda* symbols too. Linked first, they would capture our CUDA calls.
        linker = [cuda, "--cudart=none"]
        libraries = ["-lcudart_static", "-ldl", "-lrt", "-lpthread", *libraries]

    units = [path for path in sources(device) if path.suffix in compilers]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = [f"{folder}/{index}.o" for index in range(len(units))]
        commands = [
            [*compilers[unit.suffix], "-c", str(unit), "-o", output]
            for unit, output in zip(units, objects, strict=True)
        ]
        list(pool.map(_run, commands))
        _run([*linker, "-shared", *objects, *libraries, "-o", str(target)])


def _cpu_only(path: Path) -> bool:
    """Headers, and the files at the top of the source folder, go into both libraries."""
    return path.suffix == ".cc" and path.parent != SOURCE_ROOT and not _gpu_only(path)


def _gpu_only(path: Path) -> bool:
    return path.parent.name == "cuda" or path.name.startswith("gpu_")


def _run(command: list[str]) -> None:
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise BuildError(f"cannot run the compiler {command[0]}: {error.strerror}") from error
    if result.returncode:
        causes = [line for line in result.stderr.splitlines() if "error" in line or "fatal" in line]
        cause = causes[0] if causes else f"exit status {result.returncode}"
        raise BuildError(f"{command[0]} failed: {cause}")

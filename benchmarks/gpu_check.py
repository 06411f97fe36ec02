"""Checks the CUDA scan on this machine's GPU, then times it. Needs nvcc, and no TensorFlow."""

import importlib.util
import os
import random
import shutil
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

OPS = Path(__file__).resolve().parents[1] / "ops"
SANITIZER_SECONDS = 70
UNITS, ROWS = (36, 108), (128, 1024, 4096)


def compile_check(folder: str) -> str:
    nvcc = shutil.which(os.environ.get("NVCC", "nvcc"))
    if nvcc is None:
        sys.exit("No nvcc on the PATH, so nothing was checked")
    program = f"{folder}/gpu_check"
    sources = [OPS / "tests/gpu_check.cu", OPS / "cuda/scan_cuda.cu", OPS / "scan.cc"]
    options = ["--options-file", str(OPS / "cuda/nvcc.options"), "-lineinfo"]
    subprocess.run([nvcc, *options, *sources, "-o", program], check=True)
    return program


def sanitize(program: str, tool: str) -> bool:
    """Prints the tool's verdict. False if it ran and did not find the CUDA code clean."""
    sanitizer = shutil.which("compute-sanitizer") or shutil.which(
        "compute-sanitizer", path=os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin"
    )
    if sanitizer is None:
        print(f"{tool}: NOT RUN, compute-sanitizer is not installed")
        return True
    command = [sanitizer, "--tool", tool, "--error-exitcode", "1", program, "small"]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=SANITIZER_SECONDS)
    except subprocess.TimeoutExpired:
        print(f"{tool}: FAILED to finish in {SANITIZER_SECONDS} s")
        return False
    report = result.stdout + result.stderr
    for line in report.splitlines():
        if "not supported" in line.lower() or "failed to initialize" in line.lower():
            print(f"{tool}: NOT RUN, compute-sanitizer refuses this device: {line.strip('= ')}")
            return True
    print(f"{tool}: FAILED\n{report}" if result.returncode else f"{tool}: clean")
    return result.returncode == 0


def length_profiles(rows: int) -> dict[str, list[int]]:
    """Amazon-like lengths are simulated: from 3 to 100, about 7 on average."""
    draw = random.Random(0).lognormvariate
    return {
        "50": [50] * rows,
        "amazon-like": [min(100, 3 + int(draw(0.9, 1.1))) for _ in range(rows)],
    }


def fused_milliseconds(program: str, cell: str, units: int, lengths: list[int]) -> float:
    command = [program, "time", cell, str(units)]
    return float(subprocess.check_output(command, input=" ".join(map(str, lengths)), text=True))


def print_timings(program: str) -> None:
    peers = {}
    if importlib.util.find_spec("torch"):
        import gpu_peers

        peers = gpu_peers.available()
    if not peers:
        print("Peers NOT RUN: they need PyTorch with CUDA")
    print("Forward + backward, median ms. Targets: 2x cuDNN's GRU, 10x the per-step AUGRU loop.")
    for units, rows in product(UNITS, ROWS):
        for (profile, lengths), cell in product(length_profiles(rows).items(), ("gru", "augru")):
            fused = fused_milliseconds(program, cell, units, lengths)
            line = f"{cell:5} {units:3} units {rows:4} rows, lengths {profile:11} {fused:8.3f}"
            if cell in peers:
                name, milliseconds = peers[cell]
                peer = milliseconds(units, lengths)
                line += f"  {name:5} {peer:8.3f} {peer / fused:6.1f}x"
            print(line)


def main() -> int:
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    with tempfile.TemporaryDirectory() as folder:
        program = compile_check(folder)
        if status := subprocess.run([program]).returncode:
            return status
        clean = [sanitize(program, tool) for tool in ("memcheck", "racecheck")]
        print_timings(program)
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())

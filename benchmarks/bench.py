"""Starts each measurement in a process of its own, and prints what they find.

A child's peak memory starts from its parent's, so this process imports nothing large.
"""

import dataclasses
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

Options = dict[str, Any]
ROOT = Path(__file__).resolve().parents[1]


@dataclasses.dataclass
class Measured:
    name: str
    values: list[float]
    peak_gib: float
    setup: dict[str, Any] | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def __str__(self) -> str:
        middle, low, high = (
            f"{value:,.0f}" if self.median >= 1000 else f"{value:.4g}"
            for value in (self.median, min(self.values), max(self.values))
        )
        spread = f" ({low} to {high})" if len(self.values) > 1 else ""
        memory = f", {self.peak_gib:.1f} GiB" if self.peak_gib >= 0.1 else ""
        return f"{self.name} {middle}{spread}{memory}".strip()


@dataclasses.dataclass
class Bench:
    folder: Path  # keeps the simulated files between runs
    scratch: Path
    sports: Options
    peers_python: str

    def data(self, name: str) -> Options:
        """Every set but Sports is simulated."""
        if name == "Sports":
            return self.sports
        options = self.simulated("amazon", name=name)
        if name == "1,000 steps":
            options["max_history"] = 1000
        return options

    def simulated(self, kind: str, **arguments: Any) -> Options:
        arguments["parent"] = str(self.folder)
        return self._task(sys.executable, "simulated", kind, arguments)[0]

    def compiled(self, sources: list[str], *flags: str) -> Path:
        program = self.scratch / Path(sources[0]).stem
        paths = (ROOT / "ops" / name for name in sources)
        self.process(
            "c++", *paths, "-std=c++17", "-O2", "-ffp-contract=fast", *flags, "-o", program
        )
        return program

    def process(self, *command: Any) -> tuple[str, Measured]:
        """Runs a command. Returns what it printed, and its seconds and peak memory."""
        environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
        with open(self.scratch / "errors.txt", "w+") as errors:
            started = time.perf_counter()
            child = subprocess.Popen(
                list(map(str, command)),
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                cwd=ROOT,
                env=environment,
            )
            output = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - started
        if status:
            sys.exit(f"{command} failed:\n{(self.scratch / 'errors.txt').read_text()[-3000:]}")
        return output, Measured("", [seconds], usage.ru_maxrss / 2**20)

    def command(self, name: str, **options: Any) -> Measured:
        flags = (f"--{flag}={value}" for flag, value in options.items())
        return self.process(sys.executable, "-m", f"experiments.{name}", *flags)[1]

    def ours(self, task: str, label: str = "", **arguments: Any) -> Measured:
        found, peak_gib = self._task(sys.executable, "ours", task, arguments)
        return Measured(label, peak_gib=peak_gib, **found)

    def peer(self, task: str, label: str, **arguments: Any) -> Measured:
        found, peak_gib = self._task(self.peers_python, "peers", task, arguments)
        return Measured(label, peak_gib=peak_gib, **found)

    def fastest_peer(self, task: str, **arguments: Any) -> Measured:
        found = [
            self.peer(task, name, name=name, **arguments)
            for name in ("torch-rechub", "deepctr-torch")
        ]
        return max(found, key=lambda measured: measured.median)

    def rows(self, data: str, split: str = "train") -> str:
        path = self.scratch / f"{data}-{split}.npz"
        if not path.exists():
            self.ours("save_rows", options=self.data(data), split=split, path=str(path))
        return str(path)

    def _task(
        self, python: str, module: str, task: str, arguments: Options
    ) -> tuple[Options, float]:
        output, whole = self.process(
            python, "-m", f"benchmarks.{module}", task, json.dumps(arguments)
        )
        return json.loads(output.splitlines()[-1]), whole.peak_gib


def heading(title: str) -> None:
    print(f"\n### {title}\n\n| work | dien-tf | against | ratio |\n|---|---|---|---|", flush=True)


def row(work: str, ours: Measured | str, other: Measured | None = None) -> None:
    ratio = f"{ours.median / other.median:.2f}x" if other and isinstance(ours, Measured) else ""
    print(f"| {work} | {ours} | {other or ''} | {ratio} |", flush=True)

"""Times dien-tf beside its peers, and prints Markdown. Run nothing else meanwhile."""

import argparse
import dataclasses
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.bench import ROOT, Bench, Measured, heading, row
from dien_tf.core import files


def training(bench: Bench) -> None:
    heading("Training, rows/s")
    output, _ = bench.process(bench.compiled(["bench/peak.cc"], "-march=native"))
    one_core_gflops = max(float(number) for number in output.split())
    peak = Measured("peak", [one_core_gflops * len(os.sched_getaffinity(0))], 0)
    cases = [("Sports", 128), ("Sports", 1024), ("50 steps", 128), ("50 steps", 1024)]
    for data, size in [*cases, ("Books' size", 128), ("1,000 steps", 16)]:
        options = bench.data(data) | {"batch_size": size}
        rows = {"50 steps": 15_000, "1,000 steps": 1000}.get(data, 60_000)
        peer = bench.fastest_peer("training", rows=bench.rows(data), batch_size=size)
        ours = bench.ours("training", options=options, rows=rows)
        row(f"{data}, {size:,} rows a batch", ours, peer)
        if data in ("Sports", "50 steps"):
            flops = bench.ours("row_flops", rows=bench.rows(data)).median
            useful = [rate * flops / 1e9 for rate in ours.values]
            row("the same in GFLOP/s", dataclasses.replace(ours, values=useful), peak)
        if (data, size) == cases[0]:
            _training_variants(bench, data, size, peer)


def _training_variants(bench: Bench, data: str, size: int, peer: Measured) -> None:
    """The other preset, the twin, and the test AUC that each side reaches."""
    options = bench.data(data) | {"batch_size": size}
    variants = {"`released`": {"preset": "released"}, "`--kernel=tf`": {"kernel": "tf"}}
    for name, change in variants.items():
        ours = bench.ours("training", options=options | change, rows=30_000)
        row(f"the same with {name}", ours, peer)
    rows = {"rows": bench.rows(data), "test_rows": bench.rows(data, "test")}
    # The peer is slower with both fields, but it learns little from items alone.
    setup = peer.setup | {"fields": 2}
    our_auc = bench.ours("test_auc", options=options)
    peer_auc = bench.peer("test_auc", peer.name, name=peer.name, batch_size=size, **rows, **setup)
    row("its test AUC", our_auc, peer_auc)


def evaluation(bench: Bench) -> None:
    heading("Evaluation, rows/s")
    for data in ("Sports", "Electronics' size", "50 steps"):
        peer = bench.fastest_peer("scoring", rows=bench.rows(data), batch_sizes=[1024])
        row(data, bench.ours("evaluation", options=bench.data(data)), peer)


def layers(bench: Bench) -> None:
    heading("The AUGRU layer, forward + backward, sequences/s")
    for shape in ([128, 50, 36], [77, 23, 90]):
        peers = [
            bench.ours("layer", kind, shape=shape, kind=kind) for kind in ("keras", "keras_xla")
        ]
        peers = [
            max(peers, key=lambda peer: peer.median),
            bench.peer("gru_layer", "torch", shape=shape),
        ]
        fused = bench.ours("layer", shape=shape, kind="fused")
        for peer in peers:
            row(f"{shape}", fused, peer)
        row(f"{shape}, the twin", bench.ours("layer", shape=shape, kind="tf"), peers[0])


def core(bench: Bench) -> None:
    heading("The scan's core, sequences/s")
    prefix = ROOT / ".tools/onednn"
    sources = ["scan.cc", "cpu/scan_cpu.cc", "cpu/bundles.cc", "cpu/machine.cc"]
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-ldnnl"]
    program = bench.compiled(["bench/versus_onednn.cc", *sources], *flags, "-pthread")
    output, whole = bench.process("env", "OMP_NUM_THREADS=1", program)
    for line in output.splitlines():
        work, *times = line.split("|")
        found = [
            Measured(name, [float(rate) for rate in rates.split()], whole.peak_gib)
            for name, rates in zip(("", "oneDNN"), times, strict=False)
        ]
        row(work, *found)


def serving(bench: Bench) -> None:
    heading("One history of 50 and 500 candidates, requests/s")
    run, options = bench.scratch / "served", bench.data("50 steps")
    bench.command("run", **options, epochs=1, out=run)
    request = dict(np.load(bench.rows("50 steps")))
    request |= {name: request[name][:500] for name in ("length", "candidate", "label")}
    np.savez(bench.scratch / "request.npz", **request | {"start": np.zeros(500, np.int32)})
    peer = bench.fastest_peer(
        "scoring", rows=str(bench.scratch / "request.npz"), batch_sizes=[500], repeats=50
    )
    peer.values = [rate / 500 for rate in peer.values]
    peer_p50, peer_p99 = _latencies(peer)
    kinds = {"scorer": "the scorer", "fused": "the fused export", "tf": "the stock export"}
    for kind, name in kinds.items():
        ours = bench.ours("serving", run=str(run), kind=kind)
        p50, p99 = _latencies(ours)
        work = f"{name}: p50 {p50:.2f} ms, p99 {p99:.2f} ms (peer {peer_p50:.1f}, {peer_p99:.1f})"
        row(work, ours, peer)
    for units in (108, 32):
        run = bench.scratch / f"served-{units}"
        bench.command("run", **bench.sports, units=units, epochs=1, out=run)
        ours = bench.ours("serving", run=str(run), kind="scorer")
        p50, p99 = _latencies(ours)
        row(f"the scorer at {units} units: p50 {p50:.2f} ms, p99 {p99:.2f} ms", ours)


def _latencies(rates: Measured) -> np.ndarray:
    """The median and the 99th percentile in milliseconds, from requests a second."""
    return np.percentile(1000 / np.array(rates.values), [50, 99])


def models(bench: Bench) -> None:
    heading("Each model on Sports, rows/s")
    arguments = json.dumps({"options": bench.sports})
    output, _ = bench.process(sys.executable, "-m", "benchmarks.ours", "every_model", arguments)
    *table_lines, _json_result = output.splitlines()
    for line in table_lines:
        row(*line.split("|"))
    row("the input pipeline alone", bench.ours("input_alone", options=bench.sports))


def commands(bench: Bench) -> None:
    heading("Whole commands, seconds")
    out, cache = bench.scratch, {"cache_dir": bench.scratch / "cache"}
    electronics = bench.data("Electronics' size")
    unpack = "gzip -dc " + " ".join(f"'{p}'" for p in Path(electronics["data_dir"]).iterdir())
    gzip = dataclasses.replace(
        bench.process("sh", "-c", f"{unpack} > /dev/null")[1], name="`gzip -dc`"
    )
    row("`run --help`", bench.command("run", help=True))
    row(
        "`prepare`, Electronics' size with review text",
        bench.command("prepare", **electronics, **cache),
        gzip,
    )
    row(
        "`run`, the same, from raw files",
        bench.command("run", **electronics, cache_dir=out / "empty", out=out / "large"),
    )
    row(
        "`run`, Sports, from raw files",
        bench.command("run", **bench.sports, **cache, out=out / "run"),
    )
    row(
        "`table`, Sports, 9 models, 1 seed",
        bench.command("table", **bench.sports, **cache, seeds=1, out=out / "table"),
    )
    row("`export`", bench.command("export", run=out / "run", out=out / "export"))
    bench.ours("save_requests", run=str(out / "run"), path=str(out / "rows.csv"), rows=1_000_000)
    row(
        "`predict`, a million rows",
        bench.command("predict", run=out / "run", input=out / "rows.csv", out=out / "scores.csv"),
    )


def scaling(bench: Bench) -> None:
    heading("Scaling")
    small, large = (bench.ours("step_time", f"{n:,} items", items=n) for n in (100_000, 10_000_000))
    row("ms a step", large, small)
    found = {}
    for events in (1_000_000, 10_000_000, 100_000_000):
        log = bench.simulated("impressions", events=events)
        options = log | {"cache_dir": str(bench.scratch / "cache"), "preset": "paper"}
        found[events] = dataclasses.replace(
            bench.command("prepare", **options), name=f"{events:,} events"
        )
        row("`prepare`, seconds", found[events], found.get(events // 10))
        if events > 1_000_000:
            row(f"training on {events:,} events, rows/s", bench.ours("training", options=options))


SECTIONS = {
    f.__name__: f for f in (training, evaluation, layers, core, serving, models, commands, scaling)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--data_dir", default=str(ROOT.parent / "shared/data/amazon2014"))
    parser.add_argument("--peers_python", default=str(ROOT / ".venv-peers/bin/python"))
    given = parser.parse_args()
    folder = files.cache_home() / "benchmarks"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        sports = {"dataset": "sports", "data_dir": os.path.abspath(given.data_dir)}
        for section in [SECTIONS[name] for name in given.sections or SECTIONS]:
            section(Bench(folder, Path(scratch), sports, given.peers_python))

"""What the shim costs, as ratios within one run: bench.py BUILD_FOLDER real|simulated."""

import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 5
BUILD = Path(sys.argv[1]).resolve()
IS_REAL = sys.argv[2] == "real"
TRACES = tempfile.TemporaryDirectory()

BARE = {}
SHIM = {
    "LD_PRELOAD": str(BUILD / "libcudafix.so"),
    "CUDAFIX_DIR": TRACES.name,
    "CUDAFIX_LOG": "quiet",
}
STAND_IN = {**SHIM, "CUDAFIX_FIXES": "pool-always"}


def run(program, settings, *arguments):
    command = [BUILD / "tests" / program, *arguments]
    output = subprocess.check_output(command, env={**os.environ, **settings}, text=True)
    return {name: float(value) for name, value in map(str.split, output.splitlines())}


def alternate(program, ways, *arguments, rounds=ROUNDS):
    """For each way of running, each figure's values over the rounds."""
    runs = [[run(program, way, *arguments) for way in ways] for _ in range(rounds)]
    return [{name: [run[name] for run in way] for name in way[0]} for way in zip(*runs)]


def spread(values, unit, scale=1.0):
    low, middle, high = (f(values) / scale for f in (min, statistics.median, max))
    return f"{middle:.4g} {unit} ({low:.4g} to {high:.4g})"


def row(what, baseline, measured, result, target="", is_met=True):
    verdict = "" if not target or not IS_REAL else " (met)" if is_met else " (MISSED)"
    print(f"| {what} | {baseline} | {measured} | {result} | {target}{verdict} |", flush=True)


def ratio_row(what, baseline, measured, limit, unit="ns", scale=1.0):
    ratio = statistics.median(measured) / statistics.median(baseline)
    row(
        what,
        spread(baseline, unit, scale),
        spread(measured, unit, scale),
        f"{ratio:.3f} times",
        f"at most {limit}" if limit else "",
        not limit or ratio <= limit,
    )


def added_row(what, baseline, measured, unit="ns", scale=1.0, target="", limit=0.0):
    added = (statistics.median(measured) - statistics.median(baseline)) / scale
    columns = spread(baseline, unit, scale), spread(measured, unit, scale), f"{added:+.3g} {unit}"
    row(what, *columns, target, added < limit)


def bench_calls():
    bare, shim, stand_in = alternate("bench/costs", [BARE, SHIM, STAND_IN])
    added_row("`cuCtxGetCurrent`, recorded", bare["get_current"], shim["get_current"])
    added_row("`cuLaunchKernel`, recorded", bare["launch"], shim["launch"])
    added_row("Allocate and free on the driver's pool", bare["one_stream"], shim["one_stream"])
    ratio_row("The same on the stand-in", bare["one_stream"], stand_in["one_stream"], 0.6)
    ratio_row("The same on two streams", bare["two_streams"], stand_in["two_streams"], 0.6)
    (live,) = alternate("bench/costs", [STAND_IN], "live", rounds=3)
    ratio_row(
        "The same beside 100,000 live blocks, against 100",
        live["beside_few"],
        live["beside_many"],
        2,
    )
    ratio_row(
        "Replacing one of them at random, against one of 100",
        live["among_few"],
        live["among_many"],
        2,
    )


def bench_waits():
    for company, rounds, target, limit in (
        ("alone", 3, "under 0.1 s", 0.1),
        ("neighbour", 1, "one wait of 2 s", 2.1),
    ):
        bare, shim = alternate("bench/waits", [BARE, SHIM], company, rounds=rounds)
        what = "100 out-of-memory errors, " + (
            "alone" if company == "alone" else "beside a neighbour"
        )
        added_row(what, bare["search"], shim["search"], "s", 1e9, target, limit)
    wake_ms = run("bench/waits", SHIM, "wake")["wake"] / 1e6
    what = "From free memory to the waiting call's return, worst of 5"
    row(what, "", f"{wake_ms:.0f} ms", "", "under 250 ms", wake_ms < 250)


def bench_gl():
    on_mesa = {**SHIM, "SIM_PROFILE": "mesa"}
    (frames,) = alternate("gl/frames", [on_mesa], "0", rounds=3)
    what = "Map and unmap a 1920x1080 RGBA buffer on Mesa, against the bare copies"
    ratio_row(what, frames["bare"], frames["mapped"], 1.2, "ms", 1e6)
    growth = run("gl/frames", on_mesa, "10000")
    heap, device = growth["heap_growth"], growth["device_growth"]
    left = f"{heap:.0f} bytes of heap, {device:.0f} of device memory"
    row("Left behind by 10,000 such frames", "", left, "", "nothing", heap <= 0 and device <= 0)


def train(worker, steps):
    print(steps, file=worker.stdin, flush=True)
    return tuple(map(float, worker.stdout.readline().split()))


def bench_transformer():
    """Three processes of each kind take turns, since a process keeps its luck for life."""
    workers = [
        subprocess.Popen(
            [sys.executable, Path(__file__).with_name("transformer.py")],
            env={**os.environ, **way, "PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for way in [BARE, STAND_IN] * 3
    ]
    turns = [[train(worker, 15) for worker in workers] for _ in range(1 + ROUNDS)][1:]
    for worker in workers:
        worker.communicate()
    (bare_times, bare_memory), (times, memory) = (
        zip(*(result for turn in turns for result in turn[kind::2])) for kind in (0, 1)
    )
    ratio_row("Transformer step on the stand-in", bare_times, times, 1.02, "ms", 1e6)
    ratio_row("Its peak of reserved memory", bare_memory, memory, 1.15, "MiB", 2**20)


print("Medians of alternating runs, with their range.\n")
print("| | Baseline | With cudafix | Result | Target |\n|---|---|---|---|---|")
bench_calls()
bench_waits()
skipped = []
if "DISPLAY" in os.environ:
    bench_gl()
else:
    skipped.append("the GL rows, which need Xvfb, Mesa and the GL headers")
if IS_REAL and importlib.util.find_spec("torch"):
    bench_transformer()
else:
    skipped.append("the transformer rows, which need a GPU and PyTorch")
for rows in skipped:
    print(f"\nSkipped: {rows}.")

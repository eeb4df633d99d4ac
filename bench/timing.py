"""Timing, and the table's rows."""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import torch

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
BATCHES = (16, 32, 64, 128) if ON_GPU else (2, 4, 8, 16)  # a peer is given the fastest
HEADER = "| Task | Ours | Beside | Theirs | Theirs ÷ ours | Goal |\n|---|---|---|---|---|---|"


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def seconds(work, repeats=1):
    """The shortest of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        if ON_GPU:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def race(task, ours, peer_name, peers, goal=1, per=("", 1), rounds=3):
    """Each round times every side once, so that a slow spell falls on all. The first finds the best peer."""
    peer = min(peers, key=seconds)
    ours()
    times = [(seconds(ours), seconds(peer)) for _ in range(rounds)]
    unit, count = per
    our_time, their_time = map(min, zip(*times, strict=True))
    show(task, unit, our_time / count, peer_name, their_time / count, goal)


def in_batches(work, inputs):
    """Peers for `race`: the work at each batch size."""
    return [lambda size=size: [work(each) for each in inputs.split(size)] for size in BATCHES]


def process(*arguments, status=0):
    """Runs Python, and gives the seconds to each line that it prints. Those to its end are under ""."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-u", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as running:
        lines = {line: time.perf_counter() - start for line in running.stdout}
    assert running.returncode == status, "".join(lines)  # or a refusal would be timed as the work
    return lines | {"": time.perf_counter() - start}


def show(task, unit, ours, peer_name, peer, goal=None, at_most=None):
    verdict = ""
    if goal is not None:
        met = goal <= peer / ours <= (at_most or float("inf"))
        verdict = f"{goal:.2g}{f' to {at_most}' if at_most else ''}: {'met' if met else 'MISSED'}"
    ours_shown, theirs_shown = (
        f"{each:.1f} s" if each >= 1 else f"{1000 * each:.3g} ms" for each in (ours, peer)
    )
    task = f"{task}, per {unit}" if unit else task
    task = f"On the GPU: {task}" if ON_GPU else task
    print(
        f"| {task} | {ours_shown} | {peer_name} | {theirs_shown} | {peer / ours:.2f} | {verdict} |",
        flush=True,
    )

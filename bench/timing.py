"""Timing and printing, shared by the benchmarks."""

import time


def seconds(work, repeats=1):
    """The shortest of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def show(task, unit, ours, peer_name, peer, goal=None):
    verdict = "" if goal is None else f", goal {goal}×: {'met' if peer / ours >= goal else 'MISSED'}"
    times = f"{1000 * ours:.0f} ms per {unit}; {peer_name} {1000 * peer:.0f} ms"
    print(f"{task}: {times}; {peer / ours:.2f}×{verdict}", flush=True)

"""Timing, and the table's rows."""

import subprocess
import sys
import time

HEADER = "| Task | Ours | Beside | Theirs | Theirs ÷ ours | Goal |\n|---|---|---|---|---|---|"


def seconds(work, repeats=1):
    """The shortest of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def process(*arguments):
    """Runs Python, and gives the seconds to each line that it prints. Those to its end are under ""."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-u", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as running:
        lines = {line: time.perf_counter() - start for line in running.stdout}
    assert running.returncode != 1, "".join(lines)
    return lines | {"": time.perf_counter() - start}


def show(task, unit, ours, peer_name, peer, goal=None):
    verdict = "" if goal is None else f"{goal:.2g}: {'met' if peer / ours >= goal else 'MISSED'}"
    ours_shown, theirs_shown = (
        f"{each:.1f} s" if each >= 1 else f"{1000 * each:.3g} ms" for each in (ours, peer)
    )
    task = f"{task}, per {unit}" if unit else task
    print(
        f"| {task} | {ours_shown} | {peer_name} | {theirs_shown} | {peer / ours:.2f} | {verdict} |",
        flush=True,
    )

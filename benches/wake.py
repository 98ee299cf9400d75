"""How soon an idle worker claims a new Ask, and what it costs while it waits."""

import random
import subprocess
import time

from harness import Timing, World, report

RUNS = 200
IDLE_SECONDS = 5
# What a worker that polls each second averages.
POLLING_MILLIS = 500


def cpu_seconds(pid: int) -> float:
    """Of all its threads, ended ones too. The number is Linux's for a process's CPU clock."""
    return time.clock_gettime(~pid << 3 | 2)


def measure(world: World) -> None:
    world.zz("repo", "set", f"--review-limit={RUNS + 1}")
    command = [world.binary, "work", "--stdio", "--exec", "echo done >bench.txt"]
    with subprocess.Popen(command, env=world.env, stdout=subprocess.PIPE, text=True) as worker:

        def wait_for(word: str) -> None:
            if not any(word in line for line in worker.stdout or []):
                raise SystemExit("The worker has ended.")

        def post_to_claim() -> float:
            time.sleep(random.uniform(0.02, 0.06))
            started = time.perf_counter()
            post = [world.binary, "repo", "ask", "Write a file"]
            with subprocess.Popen(post, env=world.env, stdout=subprocess.DEVNULL):
                wait_for("claimed")
                elapsed = time.perf_counter() - started
            wait_for("submitted")
            return elapsed * 1000

        try:
            wait_for("Working on")
            timing = Timing([post_to_claim() for _ in range(RUNS)])
            time.sleep(0.5)
            before = cpu_seconds(worker.pid)
            time.sleep(IDLE_SECONDS)
            busy = (cpu_seconds(worker.pid) - before) / IDLE_SECONDS
        finally:
            worker.kill()
    worst = timing.percentile(99)
    peer = f"a one-second poll, {POLLING_MILLIS} ms"
    report("Posted to claimed", f"{timing}, p99 {worst:.1f} ms", peer, worst / POLLING_MILLIS, 0.1)
    report("An idle worker", f"{busy:.3%} of a core", "")

"""A scratch world for zz and its peers, and timing in it."""

import json
import os
import resource
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Command = Sequence[str]

CODEX_CONFIG = """
model = "mock"
model_provider = "mock"
model_providers.mock = {{ name = "mock", base_url = "http://127.0.0.1:{port}/v1", wire_api = "responses" }}
projects."{clone}".trust_level = "trusted"
approval_policy = "never"
sandbox_mode = "workspace-write"
web_search = "disabled"
check_for_update_on_startup = false
cli_auth_credentials_store = "file"
analytics.enabled = false
tui.show_tooltips = false
features = {{ apps = false, plugins = false, remote_plugin = false, daemon_auto_start = false }}
"""


@dataclass
class Timing:
    millis: list[float]

    def percentile(self, rank: int) -> float:
        return statistics.quantiles(self.millis, n=100, method="inclusive")[rank - 1]

    @property
    def median(self) -> float:
        return self.percentile(50)

    def __str__(self) -> str:
        return f"{self.median:.1f} ms ({self.percentile(10):.1f}–{self.percentile(90):.1f})"


def report(work: str, ours: object, peer: object, ratio: float | None = None, target: float | None = None) -> None:
    """Prints one row of the table."""
    verdict = ""
    if ratio is not None and target is not None:
        verdict = f"{ratio:.3f}× (target {target}×: {'met' if ratio <= target else 'MISSED'})"
    print(f"| {work} | {ours} | {peer} | {verdict} |", flush=True)


def compare(work: str, ours: Timing, name: str, peer: Timing, target: float) -> None:
    report(work, ours, f"{name} {peer}", ours.median / peer.median, target)


def find_peer(name: str) -> str | None:
    found = shutil.which(name)
    if found is None:
        report(f"`{name}` is not on PATH", "", "not measured")
    return found


class World:
    """A linked clone of the repo under test, with a home of its own."""

    def __init__(self, zz: Path, source: Path, folder: Path) -> None:
        self.binary, self.folder, self.clone = str(zz), folder, folder / "repo"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "ZZ_HOME": str(folder / "zz")}
        (folder / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n")
        os.chdir(folder)
        subprocess.run(["git", "clone", "--quiet", source, self.clone], env=self.env, check=True)
        os.chdir(self.clone)
        self.own_packs = self.packs()
        self.zz("repo", "add", "--verify", "", "--prepare", "", "--hooks", "false")

    def configure_codex(self, port: int) -> None:
        (self.folder / ".codex").mkdir()
        (self.folder / ".codex/config.toml").write_text(CODEX_CONFIG.format(clone=self.clone, port=port))

    def packs(self) -> set[Path]:
        return set((self.clone / ".git/objects/pack").iterdir())

    def zz(self, *args: str, stdin: str = "") -> Any:
        command = [self.binary, "--json", *args]
        ran = subprocess.run(command, env=self.env, input=stdin, capture_output=True, text=True, check=False)
        if ran.returncode != 0:
            raise SystemExit(ran.stderr)
        return json.loads(ran.stdout)

    def git(self, *args: str) -> str:
        return subprocess.check_output(["git", *args], env=self.env, text=True, errors="surrogateescape")

    def run_quietly(self, command: Command) -> resource.struct_rusage:
        quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in range(3)]
        _, status, usage = os.wait4(os.posix_spawn(command[0], list(command), self.env, file_actions=quiet), 0)
        if status != 0:
            raise SystemExit(f"This failed: {command}")
        return usage

    def time(self, command: Command) -> float:
        """Milliseconds from the start of a process to its end."""
        started = time.perf_counter()
        self.run_quietly(command)
        return (time.perf_counter() - started) * 1000

    def peak_mb(self, command: Command) -> float:
        """The most memory that the process, or any one that it started, had at once."""
        return self.run_quietly(command).ru_maxrss * 1024 / 1e6

    def side_by_side(self, runs: int, *contenders: Callable[[int], Command]) -> list[Timing]:
        """Takes turns, so that the machine's noise falls on all alike. The first round only warms up."""
        rounds = [[self.time(command(run)) for command in contenders] for run in range(runs + 1)]
        return [Timing(list(column)) for column in zip(*rounds[1:], strict=True)]

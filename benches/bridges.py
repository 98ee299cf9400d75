"""ACP's first answer, and a call over MCP beside the same call made directly."""

import itertools
import json
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from harness import Timing, World, compare, find_peer

from hub import hub

Call = Callable[[str, object], Any]
STARTS, CALLS = 10, 200
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


@contextmanager
def server(world: World, *command: str) -> Iterator[Call]:
    pipe, quiet, ids = subprocess.PIPE, subprocess.DEVNULL, itertools.count()
    with subprocess.Popen(command, env=world.env, stdin=pipe, stdout=pipe, stderr=quiet, text=True) as process:

        def call(method: str, params: object) -> Any:
            assert process.stdin and process.stdout
            request = {"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}
            print(json.dumps(request), file=process.stdin, flush=True)
            result = json.loads(process.stdout.readline())["result"]
            assert not result.get("isError"), result
            return result

        try:
            yield call
        finally:
            process.kill()


def millis(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def in_turns(runs: int, ours: Callable[[], float], theirs: Callable[[], float]) -> list[Timing]:
    rounds = [(ours(), theirs()) for _ in range(runs + 1)]
    return [Timing(list(column)) for column in zip(*rounds[1:], strict=True)]


def initialize(world: World, program: str) -> float:
    started = time.perf_counter()
    with server(world, program, "serve", "acp") as call:
        call("initialize", {"protocolVersion": 1, "clientCapabilities": {}})
        return (time.perf_counter() - started) * 1000


def tool_calls(world: World, place: str, direct: Callable[[str, dict[str, Any]], object]) -> None:
    task = {"kind": "work", "payload": {"description": "A bug"}}
    with server(world, world.binary, "mcp") as call:
        call("initialize", HELLO)
        tools: dict[str, dict[str, Any]] = {"ask_post": task, "ask_get": {"id": world.zz("repo", "ask", "One")["id"]}}
        for name, arguments in tools.items():
            by_mcp = partial(call, "tools/call", {"name": name, "arguments": arguments})
            ours, peer = in_turns(CALLS, partial(millis, by_mcp), partial(millis, partial(direct, name, arguments)))
            compare(f"`{name}` over MCP", ours, place, peer, 1.5)


def measure(world: World) -> None:
    if s8p := find_peer("s8p"):
        ours, peer = in_turns(STARTS, partial(initialize, world, world.binary), partial(initialize, world, s8p))
        compare("ACP `initialize`, from the start of the process", ours, "s8p", peer, 0.05)

    def by_command(_: str, arguments: dict[str, Any]) -> None:
        words = ["ask", "show", arguments["id"]] if "id" in arguments else ["repo", "ask", "A bug"]
        world.run_quietly([world.binary, "--json", *words])

    tool_calls(world, "the command", by_command)
    with hub(world) as api:
        tools = f"/api/repos/{world.zz('repo', 'set')['slug']}/tools"
        tool_calls(world, "a hub's API", lambda name, arguments: api.call(f"{tools}/{name}", arguments))

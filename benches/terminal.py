"""A program in a pseudo-terminal that answers its questions at once."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import termios
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from harness import Command

ROWS, COLUMNS = 48, 160
ANSWERS = {
    b"\x1b[6n": b"\x1b[1;1R",
    b"\x1b]10;?": b"\x1b]10;rgb:dddd/dddd/dddd\x1b\\",
    b"\x1b]11;?": b"\x1b]11;rgb:1111/1111/1111\x1b\\",
    b"\x1b[c": b"\x1b[?62c",
}
# Programs skip over spaces, so text is matched without them.
NOT_TEXT = re.compile(rb"\x1b\[[0-9;?]*[a-zA-Z]| ")
END_OF_FRAME = re.compile(rb"\x1b\[\?25[lh]")


class Terminal:
    def __init__(self, command: Command, env: Mapping[str, str]) -> None:
        self.started = time.perf_counter()
        self.fd, child = pty.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        streams = [(os.POSIX_SPAWN_OPEN, stream, os.ttyname(child), os.O_RDWR, 0) for stream in range(3)]
        full_env = {**env, "TERM": "xterm-256color", "COLORTERM": "truecolor"}
        self.pid = os.posix_spawn(command[0], list(command), full_env, file_actions=streams, setsid=True)
        os.close(child)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.killpg(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self.fd)

    def read(self, seconds: float) -> bytes:
        if not select.select([self.fd], [], [], max(seconds, 0))[0]:
            return b""
        output = os.read(self.fd, 1 << 16)
        os.write(self.fd, b"".join(answer for question, answer in ANSWERS.items() if question in output))
        return output

    def drain(self, seconds: float) -> int:
        """Returns how many bytes were written meanwhile."""
        end, written = time.perf_counter() + seconds, 0
        while time.perf_counter() < end:
            written += len(self.read(end - time.perf_counter()))
        return written

    def wait_for(self, text: str = "", to_the_end: bool = True) -> None:
        """Until `text` has been written, and the frame that it is in has ended."""
        output, wanted, deadline = b"", text.replace(" ", "").encode(), time.perf_counter() + 30
        while time.perf_counter() < deadline:
            output += self.read(1)
            *frames, rest = END_OF_FRAME.split(output)
            if any(wanted in NOT_TEXT.sub(b"", frame) for frame in (frames if to_the_end else [*frames, rest])):
                return
            output = rest
        raise SystemExit(f"`{text}` never appeared.")

    def press(self, key: str, text: str = "") -> float:
        """Milliseconds from the key to the end of the frame that shows `text`."""
        while self.read(0):
            pass
        started = time.perf_counter()
        os.write(self.fd, key.encode())
        self.wait_for(text)
        return (time.perf_counter() - started) * 1000

    def resident_mb(self) -> float:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

"""A private nginx on loopback, for any user. It reads nothing of the system's configuration."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

START_SECONDS = 30


def find() -> str | None:
    # Debian leaves /usr/sbin off an ordinary user's PATH.
    return shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [bound.getsockname()[1] for bound in sockets]


@contextlib.contextmanager
def listening(argv: Sequence[str | Path], port: int, log: Path) -> Iterator[None]:
    """Runs a server until the block ends. The block starts once it accepts connections."""
    with log.open("wb") as output:
        process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _accepts(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{argv[0]} did not start:\n{log.read_text()}")
            time.sleep(0.02)
        yield
    finally:
        process.terminate()
        process.wait()


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def running(
    folder: Path, port: int, http: str, workers: int = 1
) -> contextlib.AbstractContextManager[None]:
    """nginx with these directives in its `http` block, and its own files in `folder`."""
    # Left alone, root's workers become `nobody`, who cannot enter a temporary folder.
    user = "user root root;" if os.geteuid() == 0 else ""
    buffers = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    configuration = folder / "nginx.conf"
    configuration.write_text(f"""
        {user}
        daemon off;
        worker_processes {workers};
        pid nginx.pid;
        error_log stderr;
        events {{}}
        http {{
            {" ".join(f"{name}_temp_path {name};" for name in buffers)}
            access_log off;
            sendfile on;
            {http}
        }}
    """)
    argv = [find() or "nginx", "-p", str(folder), "-c", str(configuration)]
    return listening(argv, port, folder / "nginx.log")

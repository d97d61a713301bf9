"""Requests a second and latencies of examples/service.py, on loopback.

python -m benchmarks.service OUTPUT

The clients run on the same cores as the server. Each sends a request when its last is answered.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

import acu_spark

ROOT = Path(__file__).parents[1]
HOST = "127.0.0.1"


def ask(connection: HTTPConnection, path: str, body: Any = None) -> bytes:
    """POST a body as JSON, or GET without one. Any status but 200 is an error."""
    text = None if body is None else json.dumps(body).encode()
    connection.request("POST" if text else "GET", path, text, {"Content-Type": "application/json"})
    response = connection.getresponse()
    content = response.read()
    if response.status != 200:
        raise RuntimeError(f"{path} gave {response.status}: {content.decode()}")
    return content


@contextmanager
def server(words: list[Any], **environment: str) -> Iterator[int]:
    """Run a program that takes --host and --port, and give the port once /health answers."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = list(map(str, [*words, "--host", HOST, "--port", port]))
    with subprocess.Popen(command, env=os.environ | environment, start_new_session=True) as process:
        try:
            while not _is_up(port):
                if process.poll() is not None:
                    raise SystemExit(f"{' '.join(command)} has stopped.")
                time.sleep(0.2)
            yield port
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


def _is_up(port: int) -> bool:
    with suppress(ConnectionError), closing(HTTPConnection(HOST, port)) as connection:
        ask(connection, "/health")
        return True
    return False


def example(model: str, every: float = 5) -> AbstractContextManager[int]:
    """The FastAPI example, with one worker."""
    words = [sys.executable, "-m", "uvicorn", "--app-dir", ROOT / "examples", "service:app"]
    return server([*words, "--log-level", "warning"], ACU_MODEL=model, ACU_EVERY=str(every))


def _client(port: int, bodies: list[Any], seconds: float) -> list[float]:
    latencies = []
    end = time.perf_counter() + seconds
    with closing(HTTPConnection(HOST, port)) as connection:
        for body in cycle(bodies):
            if (start := time.perf_counter()) > end:
                break
            ask(connection, "/recommendations", body)
            latencies.append(time.perf_counter() - start)
    return latencies


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.service", description=__doc__)
    parser.add_argument("model", help="an output folder, or a serving export")
    parser.add_argument("--seconds", type=float, default=10, help="for each number of clients")
    given = parser.parse_args()
    items = acu_spark.load(given.model).item_ids
    rng = np.random.default_rng(0)
    bodies = [{"history": rng.choice(items, 50).tolist()} for _ in range(500)]
    with example(given.model) as port:
        _client(port, bodies, 1)
        for clients in (1, 4, 16):
            with ThreadPoolExecutor(clients) as pool:
                runs = [pool.submit(_client, port, bodies, given.seconds) for _ in range(clients)]
            milliseconds = 1e3 * np.concatenate([one.result() for one in runs])
            median, p99 = np.percentile(milliseconds, [50, 99])
            print(
                f"top 10 of {len(items):,} items for 50 events, {clients} clients: "
                f"{len(milliseconds) / given.seconds:,.0f} requests a second, "
                f"p50 {median:.1f} ms, p99 {p99:.1f} ms"
            )


if __name__ == "__main__":
    main()

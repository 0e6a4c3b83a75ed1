"""Starts the release build on a free port, and talks to it as a client would."""

import io
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import requests
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file

BINARY = Path(__file__).parent.parent / "target/release/linclass"


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The median of three runs, or one run if it takes over three seconds, and the last result."""
    times: list[float] = []
    while len(times) < 3 and max(times, default=0) < 3:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


class Service:
    def __init__(self, url: str, pid: int) -> None:
        self.url, self.status = url, Path(f"/proc/{pid}/status")
        self.http = requests.Session()
        self.http.trust_env = False

    def send(self, method: str, path: str, **request: Any) -> requests.Response:
        reply = self.http.request(method, f"{self.url}/api/v1/{path}", timeout=900, **request)
        if not reply.ok:
            raise RuntimeError(reply.text)
        return reply

    def upload(self, content: bytes) -> str:
        return str(self.send("POST", "datasets", data=content).json()["id"])

    def upload_matrix(self, x: Any, y: np.ndarray) -> str:
        file = io.BytesIO()
        if sp.issparse(x):
            dump_svmlight_file(x, y, file)
        else:
            table = pa.table({"features": pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1]), "label": y})
            with pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
        return self.upload(file.getvalue())

    def train(self, dataset: str, **spec: Any) -> str:
        job = self.send("POST", "jobs?wait=900", json={"dataset": dataset, "target": "label", **spec}).json()
        if job["status"] != "succeeded":
            raise RuntimeError(job)
        return str(job["model"])

    def megabytes(self, field: str) -> float:
        """A line of the process's status. Linux only."""
        return (
            next(int(line.split()[1]) for line in self.status.read_text().splitlines() if line.startswith(field)) / 1e3
        )

    def peak_own_megabytes(self, work: Callable[[], Any]) -> tuple[float, Any]:
        """The most that was resident during `work`, mapped files apart, and its result."""
        samples = [self.megabytes("RssAnon")]
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(work)
            while not running.done():
                samples.append(self.megabytes("RssAnon"))
                time.sleep(0.005)
        return max(samples), running.result()

    def peak_megabytes(self) -> float:
        """The most that was resident since the last call, mapped files included."""
        peak = self.megabytes("VmHWM")
        self.status.with_name("clear_refs").write_text("5")
        return peak


@contextmanager
def linclass(*flags: str, folder: str | None = None) -> Iterator[Service]:
    with tempfile.TemporaryDirectory() as temporary:
        command = [str(BINARY), "--listen", "127.0.0.1:0", "--data-dir", folder or temporary, *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr
            url = process.stderr.readline().split()[-1]
            threading.Thread(target=process.stderr.read, daemon=True).start()
            try:
                yield Service(url, process.pid)
            finally:
                process.terminate()

"""Times the shared queue. It needs the servers: python tests/system/servers.py python benches/replicas.py"""

import os
import statistics
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime
from typing import Any

import pandas as pd
import psycopg

from features import orders
from service import Service, linclass


def empty_cluster() -> list[str]:
    server, name = os.environ["TEST_POSTGRES"], f"bench_{uuid.uuid4().hex}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return [f"--database-url={server}/{name}", f"--storage-url=s3://{os.environ['TEST_BUCKET']}/{name}"]


@contextmanager
def workers(cluster: list[str], count: int, *flags: str) -> Iterator[None]:
    with ExitStack() as running:
        for _ in range(count):
            running.enter_context(linclass(*cluster, "--role=worker", *flags))
        yield


def post(api: Service, table: pd.DataFrame, count: int) -> list[Any]:
    spec = {"dataset": api.upload(table.to_csv(index=False).encode()), "target": "label"}
    with ThreadPoolExecutor(4) as clients:
        return list(clients.map(lambda _: api.send("POST", "jobs", json=spec).json(), range(count)))


def seconds(api: Service, jobs: list[Any], since: str) -> float:
    """From the first job's `since` to the last one's end, by the service's own times."""
    api.send("GET", f"jobs/{max(job['id'] for job in jobs)}?wait=900")
    ended = [api.send("GET", f"jobs/{job['id']}?wait=900").json() for job in jobs]
    if any(job["status"] != "succeeded" for job in ended):
        raise RuntimeError("a job failed")
    first, last = min(job[since] for job in ended), max(job["finished_at"] for job in ended)
    return (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds()


def small_jobs(columns: int, count: int = 2000) -> None:
    cluster, table = empty_cluster(), orders(150).iloc[:, [*range(columns), -1]]
    with linclass(*cluster, "--role=api") as api, workers(cluster, 2, "--threads=1"):
        rate = count / seconds(api, post(api, table, count), "created_at")
    print(f"| {count:,} default jobs of 150 rows and {columns} columns | {rate:.0f} a second |")


def batch(count: int = 24) -> None:
    for replicas in [1, 2]:
        cluster = empty_cluster()
        with linclass(*cluster, "--role=api") as api:
            jobs = post(api, orders(100_000), count)
            with workers(cluster, replicas, "--workers=1", "--threads=1"):
                taken = seconds(api, jobs, "started_at")
        print(f"| {count} jobs of 100,000 rows, one-thread workers: {replicas} | {taken:.2f} s |")


def alias_moves(with_notices: bool) -> None:
    cluster, delays = empty_cluster(), []
    with linclass(*cluster) as one, linclass(*cluster) as two:
        rows = orders(150).to_csv(index=False).encode()
        for _ in range(2):
            one.train(one.upload(rows), model="m")
        if not with_notices:
            with psycopg.connect(cluster[0].split("=")[1]) as connection:
                connection.execute("DROP FUNCTION announce_model CASCADE")
        for version in [1, 2] * 20:
            start = time.perf_counter()
            one.send("PUT", "models/m/aliases/production", json={"version": version})
            while two.send("POST", "models/m/predict?absent=missing", data="[{}]").json()["model"] != f"m@{version}":
                pass
            delays.append(1e3 * (time.perf_counter() - start))
    how = "" if with_notices else ", by polling alone"
    median, most = statistics.median(delays), max(delays)
    print(f"| An alias move reaches another replica{how} | {median:.0f} ms, at most {most:.0f} |")


if __name__ == "__main__":
    small_jobs(columns=4)
    small_jobs(columns=20)
    batch()
    alias_moves(with_notices=True)
    alias_moves(with_notices=False)

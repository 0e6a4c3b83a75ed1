"""What counting and logging cost predictions, and how long the reports take. It needs `wrk`."""

import json
import re
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from features import orders, reviews
from service import Service, linclass, timed

SETUPS = {"neither": ["--monitor-days=0"], "counts": [], "log": []}
ROUNDS = 11
SECONDS = 2


def with_keys(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(key=[f"order-{number}" for number in range(len(table))])


def requests_a_second(service: Service, model: str, body: bytes) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(body)
        Path(folder, "post.lua").write_text('wrk.method = "POST"\nwrk.body = io.open("body"):read("*a")\n')
        url = f"{service.url}/api/v1/models/{model}/predict"
        command = ["wrk", "-t1", "-c16", f"-d{SECONDS}s", "-s", "post.lua", url]
        report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in report:
        raise RuntimeError(report)
    # The last rows are stored now, and not during the next service's turn.
    service.send("GET", f"models/{model}/monitor")
    service.http.get(f"{service.url}/api/v1/models/{model}/log?count=false")
    return float(re.findall(r"Requests/sec:\s*(\S+)", report)[0])


def race(services: dict[str, Service], model: str, table: pd.DataFrame) -> None:
    for name, service in services.items():
        service.train(service.upload(table.to_csv(index=False).encode()), model=model)
        if name == "log":
            service.send("PUT", f"models/{model}/log", json={"key": "key"})
    for rows in [1, 1000]:
        body = with_keys(table[:rows].drop(columns="label")).to_json(orient="records").encode()
        # The services take turns, so that a slow spell of the machine falls on all of them.
        rounds = [[requests_a_second(service, model, body) for service in services.values()] for _ in range(ROUNDS)]
        rate = statistics.median(rates[0] for rates in rounds)
        costs = [f"{statistics.median(1 - rates[own] / rates[0] for rates in rounds):.0%}" for own in (1, 2)]
        print(f"| {model}, {rows:,} a request | {rate:,.0f} | {' | '.join(costs)} |", flush=True)
    print(f"{services['log'].send('GET', f'models/{model}/log?count=false').json()['dropped']} rows were dropped")
    services["log"].send("DELETE", f"models/{model}/log")


def reports(service: Service, rows: int) -> None:
    table = with_keys(orders(rows))
    file, labels = (part.to_csv(index=False).encode() for part in (table, table[["key", "label"]]))
    service.send("PUT", "models/table/log", json={"key": "key"})
    steps = [
        ("POST", "predict?monitor=false", file),
        ("POST", "drift", file),
        ("POST", "predict", file),
        ("POST", "feedback", labels),
        ("GET", "monitor", b""),
        ("POST", "log/dataset", b""),
    ]
    for method, route, body in steps:
        start = time.perf_counter()
        service.send(method, f"models/table/{route}", data=body, headers={"accept": "text/csv"})
        print(f"| {route}, {rows:,} rows | {time.perf_counter() - start:.2f} s |", flush=True)
    seconds, _ = timed(lambda: service.send("POST", "models/table/feedback", json=[{"key": "order-1", "label": 1}]))
    print(f"| feedback, one row | {seconds:.3f} s |")
    print(json.dumps(service.send("GET", "models/table/log").json()))


if __name__ == "__main__":
    with ExitStack() as stack:
        started = {name: stack.enter_context(linclass(*flags)) for name, flags in SETUPS.items()}
        print("| Model | Requests a second | With counts | With the log too |\n|---|---|---|---|")
        race(started, "table", orders(20_000))
        race(started, "text", reviews(3000))
        reports(started["log"], 1_000_000)

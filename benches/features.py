"""Times everything around the solver, over HTTP and on generated data, at two sizes."""

import io
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer

from service import Service, linclass, timed


def orders(rows: int) -> pd.DataFrame:
    """Ten numbers, and ten categories of 3 to 300 levels."""
    rng = np.random.default_rng(1)
    table = pd.DataFrame((rng.normal(size=(rows, 10)) * 100).round(2)).add_prefix("number_")
    codes = [rng.integers(0, levels, rows) for levels in [3, 3, 4, 5, 8, 12, 20, 50, 100, 300]]
    table = table.assign(**{f"kind_{j}": np.char.add("type-", column.astype(str)) for j, column in enumerate(codes)})
    log_odds = table.number_0 / 100 + abs(table.number_1) / 100 + sum(np.sin(column) for column in codes) / 2
    return table.assign(label=np.where(rng.logistic(size=rows) < log_odds, "yes", "no"))


def reviews(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    vocabulary = np.array(["".join(letters) for letters in rng.choice(list("abcdefghijklmnop"), (50_000, 5))])
    words = vocabulary[(50_000 ** rng.random((rows, 200))).astype(int) - 1]
    return pd.DataFrame({"text": [" ".join(row) for row in words], "label": rng.integers(0, 2, rows)})


def written(write: Callable[[io.BytesIO], Any]) -> bytes:
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def report(service: Service, what: str, work: Callable[[], Any], size: int = 0) -> Any:
    service.peak_megabytes()
    seconds, result = timed(work)
    rate = f", {size / seconds / 1e6:.0f} MB/s" if size else ""
    print(f"| {what} | {seconds:.3f} s{rate} | {service.peak_megabytes():.0f} MB |", flush=True)
    return result


def tables(rows: int) -> None:
    table = pl.from_pandas(orders(rows))
    writers: dict[str, Callable[[io.BytesIO], Any]]
    writers = {"CSV": table.write_csv, "JSON Lines": table.write_ndjson, "Parquet": table.write_parquet}
    files = {name: written(write) for name, write in writers.items()}
    with linclass() as service:
        for name, file in files.items():
            dataset = report(service, f"upload {name}, {rows:,} rows", partial(service.upload, file), len(file))
        small = service.train(service.upload(written(table.head(5000).write_csv)))
        score = partial(
            service.send, "POST", f"models/{small}/predict", data=files["CSV"], headers={"Accept": "text/csv"}
        )
        report(service, "score that CSV into CSV", score, len(files["CSV"]))
        model = report(service, "default job, with its search", partial(service.train, dataset))
        report(
            service, "evaluate", partial(service.send, "POST", f"models/{model}/evaluate", json={"dataset": dataset})
        )


def text() -> None:
    table = reviews(25_000)
    with linclass() as service:
        dataset = service.upload(table.to_csv(index=False).encode())
        job = partial(service.train, dataset, strength=1e6, tolerance=0.5, validation={"method": "none"})
        report(service, "job that only encodes 25,000 texts of 200 words", job)
    seconds, _ = timed(
        lambda: TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit_transform(table.text)
    )
    print(f"| the same in scikit-learn's TfidfVectorizer | {seconds:.3f} s | |")


def small_requests() -> None:
    table = orders(300_000)
    with linclass() as service:
        tiny = service.upload(table.head(150)[["number_0", "number_1", "kind_0", "label"]].to_csv(index=False).encode())
        model = report(service, "default job on 150 rows", partial(service.train, tiny))
        busy = {"dataset": service.upload(table.to_csv(index=False).encode()), "target": "label", "solver": "gd"}
        for _ in range(2):
            service.send("POST", "jobs", json=busy | {"epochs": 10**6, "learning_rate": 1e-3})
        row, waits, start = b'[{"number_0": 1, "number_1": 2, "kind_0": "type-1"}]', [], time.perf_counter()
        for due in start + np.arange(5000) / 1000:
            time.sleep(max(0, due - time.perf_counter()))
            sent = time.perf_counter()
            service.send("POST", f"models/{model}/predict", data=row)
            waits.append(time.perf_counter() - sent)
        rate = len(waits) / (time.perf_counter() - start)
        slowest = 1e3 * np.quantile(waits, 0.99)
        print(f"| one row, {rate:.0f} a second while every core trains | {slowest:.1f} ms at p99 | |")


if __name__ == "__main__":
    tables(200_000)
    tables(2_000_000)
    text()
    small_requests()

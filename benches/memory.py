"""Compares the memory that a job reserves with the most that the process then takes, mapped files apart. Linux only."""

import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from features import orders, reviews
from service import Service, linclass

Upload = Callable[[Service], str]
RNG = np.random.default_rng(1)


def table(make: Callable[[], pd.DataFrame]) -> Upload:
    return lambda service: service.upload(make().to_csv(index=False).encode())


def matrix(make: Callable[[], Any], classes: int) -> Upload:
    def upload(service: Service) -> str:
        x = make()
        scores = x @ RNG.normal(size=(x.shape[1], classes)).astype(np.float32)
        return service.upload_matrix(x, np.argmax(scores / scores.std() + RNG.gumbel(size=scores.shape) / 3, axis=1))

    return upload


def dense(rows: int, width: int, classes: int) -> Upload:
    return matrix(lambda: RNG.standard_normal((rows, width), np.float32), classes)


def sparse(rows: int, width: int, each: int, classes: int) -> Upload:
    def make() -> Any:
        places = (np.repeat(np.arange(rows), each), (width ** RNG.random(rows * each)).astype(int) - 1)
        return sp.csr_matrix((RNG.random(rows * each, np.float32), places), (rows, width))

    return matrix(make, classes)


def tickets() -> pd.DataFrame:
    texts = reviews(10_000).text.str[:80]
    return pd.DataFrame({"text": texts, "label": pd.factorize(texts.str[:2])[0] % 60})


CASES: dict[str, tuple[Upload, dict[str, Any]]] = {
    "table, 5,000 rows": (table(lambda: orders(5_000)), {}),
    "table, 500,000 rows": (table(lambda: orders(500_000)), {}),
    "the same, fixed strength": (table(lambda: orders(500_000)), {"strength": 1e-4}),
    "table, 200,000 rows, 5 folds, hinge": (
        table(lambda: orders(200_000)),
        {"loss": "hinge", "validation": {"method": "cv"}},
    ),
    "table, 100,000 rows, 100 classes": (table(lambda: orders(100_000)), {"target": "kind_8", "exclude": ["kind_9"]}),
    "dense 1,000,000 x 40": (dense(1_000_000, 40, 2), {}),
    "dense 30,000 x 600, 10 classes": (dense(30_000, 600, 10), {}),
    "dense 8,000 x 400, 70 classes": (dense(8_000, 400, 70), {}),
    "dense 50,000 x 300, L1": (dense(50_000, 300, 2), {"l1_ratio": 1}),
    "dense 20,000 x 200, 20 classes, hinge": (dense(20_000, 200, 20), {"loss": "hinge", "strength": 1e-3}),
    "sparse 30,000 x 500,000": (sparse(30_000, 500_000, 200, 2), {}),
    "the same, L1": (sparse(30_000, 500_000, 200, 2), {"l1_ratio": 1}),
    "sparse 20,000 x 50,000, 40 classes": (sparse(20_000, 50_000, 20, 40), {}),
    "25,000 texts of 200 words": (table(lambda: reviews(25_000)), {}),
    "10,000 short texts, 60 classes": (table(tickets), {}),
}


def measure(upload: Upload, spec: dict[str, Any]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        # The upload gets a process of its own, so that the job cannot reuse its memory.
        with linclass(folder=folder) as service:
            dataset = upload(service)
        with linclass(folder=folder) as service:
            before = service.megabytes("RssAnon")
            peak, _ = service.peak_own_megabytes(lambda: service.train(dataset, **spec))
            job = service.send("GET", "jobs").json()["items"][0]
            return (job["memory_bytes"] + job["spillable_bytes"]) / 1e6, peak - before


if __name__ == "__main__":
    print("| Job | Reserved | Taken |\n|---|---|---|")
    for name, case in CASES.items():
        reserved, taken = measure(*case)
        print(f"| {name} | {reserved:.0f} MB | {taken:.0f} MB |", flush=True)

"""Times the upload and the default job on a generated click log, at growing sizes. Linux only.

python benches/large.py [MILLIONS OF ROWS …]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from service import linclass

BLOCK_ROWS = 500_000
COUNTS = 13
LEVELS = [round(4 * 250_000 ** (column / 25)) for column in range(26)]
WORLD = np.random.default_rng(0)
SLOPES = WORLD.normal(0, 0.2, COUNTS)
EFFECTS = [WORLD.normal(0, 0.25, levels) for levels in LEVELS]
NAMES = pa.array([f"k{number:x}" for number in WORLD.choice(1 << 28, max(LEVELS), replace=False)])


def block(seed: int) -> pa.Table:
    """Counts with long tails and gaps, and categories in which a few levels take most rows."""
    rng = np.random.default_rng(seed)
    logs = rng.standard_normal((COUNTS, BLOCK_ROWS))
    codes = [(levels ** rng.random(BLOCK_ROWS) ** 1.5).astype(int) - 1 for levels in LEVELS]
    log_odds = SLOPES @ logs + sum(effects[own] for effects, own in zip(EFFECTS, codes, strict=True)) - 1.5
    counts = [pa.array(np.exp(2 + 1.5 * own).astype(int), mask=rng.random(BLOCK_ROWS) < 0.1) for own in logs]
    labels = pa.array((rng.logistic(size=BLOCK_ROWS) < log_odds).astype(int))
    names = ["label", *(f"count_{at}" for at in range(COUNTS)), *(f"kind_{at}" for at in range(len(LEVELS)))]
    return pa.table([labels, *counts, *(NAMES.take(own) for own in codes)], names)


def measure(millions: int, folder: Path) -> str:
    path = folder / "clicks.csv"
    with pyarrow.csv.CSVWriter(
        path, block(0).schema, write_options=pyarrow.csv.WriteOptions(quoting_style="none")
    ) as out:
        for seed in range(millions * 1_000_000 // BLOCK_ROWS):
            out.write_table(block(seed))
    with linclass() as service, path.open("rb") as file:
        start = time.perf_counter()
        upload_peak, dataset = service.peak_own_megabytes(lambda: service.send("POST", "datasets", data=file).json())
        uploaded = time.perf_counter()
        job_peak, model = service.peak_own_megabytes(lambda: service.train(dataset["id"]))
        trained = time.perf_counter()
        features = service.send("GET", f"models/{model}").json()["features"]
    sizes = f"{path.stat().st_size / 1e6:.0f} MB | {dataset['bytes'] / 1e6:.0f} MB | {features:,}"
    work = f"{uploaded - start:.1f} s, {upload_peak:.0f} MB | {trained - uploaded:.1f} s, {job_peak:.0f} MB"
    return f"| {millions} million | {sizes} | {work} |"


if __name__ == "__main__":
    print("| Rows | CSV | Stored | Features | Upload | Job |\n|---|---|---|---|---|---|")
    for millions in map(int, sys.argv[1:] or ["1", "4", "40"]):
        with tempfile.TemporaryDirectory() as folder:
            print(measure(millions, Path(folder)), flush=True)

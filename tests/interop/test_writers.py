"""Files from pandas, Polars, pyarrow, NumPy and LibreOffice give the same model as a clean CSV."""

import subprocess

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet
import pytest
from conftest import make_table

TABLE = make_table(400, 1, ["no", "yes"])
SPEC = {"strength": 0.01, "tolerance": 1e-8, "validation": {"method": "none"}}


def arrow_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=150)


def npz(table, path):
    arrays = {
        name: column.to_numpy() if column.dtype.kind in "fbM" else column.fillna("").to_numpy(str)
        for name, column in table.items()
    }
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def libreoffice(target):
    def write(table, path):
        table.to_excel(path.with_name("source.xlsx"), index=False)
        profile = f"-env:UserInstallation=file://{path.parents[1]}/office"
        command = ["soffice", profile, "--headless", "--convert-to", target, "--outdir", "out", "source.xlsx"]
        subprocess.run(command, cwd=path.parent, check=True, capture_output=True, timeout=120)
        next((path.parent / "out").iterdir()).rename(path)

    return write


WRITERS = {
    "pandas csv with its index": lambda table, path: table.to_csv(path),
    "pandas european csv": lambda table, path: table.to_csv(
        path, index=False, sep=";", decimal=",", encoding="cp1252", date_format="%d.%m.%Y %H:%M:%S"
    ),
    "pandas utf-16 tsv": lambda table, path: table.to_csv(
        path, index=False, sep="\t", encoding="utf-16", compression="gzip"
    ),
    "pandas json": lambda table, path: table.to_json(path, orient="records", date_format="iso", indent=2),
    "pandas json lines": lambda table, path: table.to_json(path, orient="records", lines=True, date_format="iso"),
    "pandas parquet": lambda table, path: table.astype({"city": "category", "age": "Int64"}).to_parquet(path),
    "pandas xlsx": lambda table, path: table.to_excel(path, index=False, engine="openpyxl", startrow=2, startcol=1),
    "polars csv": lambda table, path: pl.from_pandas(table).write_csv(path),
    "polars json": lambda table, path: pl.from_pandas(table).write_json(path),
    "polars json lines": lambda table, path: pl.from_pandas(table).write_ndjson(path),
    "polars parquet": lambda table, path: pl.from_pandas(table).write_parquet(path),
    "polars ipc": lambda table, path: (
        pl.from_pandas(table).cast({"city": pl.Categorical}).write_ipc(path, compression="zstd")
    ),
    "polars ipc stream": lambda table, path: pl.from_pandas(table).write_ipc_stream(path),
    "pyarrow csv": lambda table, path: pa.csv.write_csv(pa.table(table), path),
    "pyarrow feather": lambda table, path: pa.feather.write_feather(table.astype({"shop": "category"}), path),
    "pyarrow stream": lambda table, path: arrow_stream(
        pa.table(table.assign(seen=table.seen.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))), path
    ),
    "pyarrow parquet": lambda table, path: pa.parquet.write_table(
        pa.table(table), path, compression="brotli", row_group_size=99
    ),
    "numpy npz": npz,
    "libreoffice xlsx": libreoffice("xlsx"),
    "libreoffice csv": libreoffice("csv:Text - txt - csv (StarCalc):59,34,1"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_the_model_and_its_predictions_are_the_same(service, tmp_path, writer):
    WRITERS[writer](TABLE, tmp_path / "file")
    file, clean = (tmp_path / "file").read_bytes(), service.train(TABLE, **SPEC)
    _, expected = service.predict(clean, TABLE)
    np.testing.assert_allclose(service.predict(clean, file)[1], expected, atol=1e-6)
    np.testing.assert_allclose(service.predict(service.train(file, **SPEC), TABLE)[1], expected, atol=1e-4)

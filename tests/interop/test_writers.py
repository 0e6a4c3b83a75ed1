"""Files from pandas, Polars, pyarrow, NumPy, SciPy and LibreOffice give the same model as a clean CSV."""

import datetime
import decimal
import io
import subprocess

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet
import pytest
import scipy.sparse
from conftest import make_table
from sklearn.datasets import dump_svmlight_file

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
    "pandas zip": lambda table, path: table.to_csv(path, index=False, compression="zip"),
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
    "pyarrow parquet as hive writes it": lambda table, path: pa.parquet.write_table(
        pa.table(table).drop_columns("city").append_column("city", pa.array(table.city).cast(pa.binary())),
        path,
        use_deprecated_int96_timestamps=True,
        store_schema=False,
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


def written(write):
    """The bytes that `write` puts in a file."""
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def first_rows(service, file):
    return service.send("GET", f"datasets/{service.upload(file)['id']}/rows").json()["items"]


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_a_scipy_matrix_gives_the_model_that_libsvm_gives(service, layout):
    rng = np.random.default_rng(3)
    dense = rng.integers(1, 5, (300, 40)) * (rng.random((300, 40)) < 0.2)
    y = (dense[:, :20].sum(axis=1) + rng.logistic(size=300) > dense[:, 20:].sum(axis=1)).astype(int)
    libsvm = written(lambda file: dump_svmlight_file(dense, y, file))
    matrix = written(lambda file: scipy.sparse.save_npz(file, scipy.sparse.csr_array(dense).asformat(layout)))
    labelled = written(lambda file: np.savez(file, label=y, **np.load(io.BytesIO(matrix))))
    _, expected = service.predict(service.train(libsvm, target="label", **SPEC), libsvm)
    model = service.train(labelled, target="label", **SPEC)
    np.testing.assert_allclose(service.predict(model, matrix)[1], expected, atol=1e-4)
    service.send("POST", f"models/{model}/evaluate", data=labelled)


@pytest.mark.parametrize("store_schema", [False, True])
def test_far_dates_and_long_decimals_survive_parquet(service, store_schema):
    table = pa.table(
        {
            "tags": pa.array([{"a": 1}], pa.map_(pa.string(), pa.int8())),
            "until": pa.array([datetime.datetime(9999, 12, 31, tzinfo=datetime.UTC)]),
            "id": pa.array([decimal.Decimal("1234567890123456789")], pa.decimal128(38, 0)),
            "rate": pa.array([decimal.Decimal("0.3")], pa.decimal256(50, 30)),
        }
    )
    options = {"use_deprecated_int96_timestamps": True, "store_schema": store_schema}
    [row] = first_rows(service, written(lambda file: pa.parquet.write_table(table, file, **options)))
    assert (row["until"], row["id"], row["rate"]) == ("9999-12-31T00:00:00Z", 1234567890123456789, 0.3)


def test_an_openpyxl_workbook_is_read_as_it_is_shown(service):
    workbook = openpyxl.Workbook()
    lookup, orders = workbook.active, workbook.create_sheet("orders")
    for row in [["region", "size"], ["north", 1], [None, 2], ["south", 3], ["east", 4]]:
        lookup.append(row[::-1])
        orders.append(row)
    lookup.sheet_state = "veryHidden"
    workbook.active = orders
    orders.merge_cells("A2:A3")
    assert [row["region"] for row in first_rows(service, written(workbook.save))] == ["north", "north", "south", "east"]

    orders["B4"] = "=B2+B3"
    reply = service.http.post(f"{service.url}/api/v1/datasets", data=written(workbook.save), timeout=120)
    assert reply.status_code == 422 and "cell B4" in reply.text

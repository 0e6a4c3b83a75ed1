"""onnxruntime, SQLite and PostgreSQL agree with /predict."""

import io
import os
import sqlite3

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import psycopg
import pytest
from conftest import assert_agree
from sklearn.datasets import dump_svmlight_file


def onnx_session(service, model):
    exported = service.send("GET", f"models/{model}/export?format=onnx").content
    onnx.checker.check_model(exported, full_check=True)
    return onnxruntime.InferenceSession(exported)


def check_onnx(service, case):
    session, feed = onnx_session(service, case[0]), {}
    for wanted in session.get_inputs():
        column = case[1][wanted.name]
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp(0)).dt.total_seconds()
        cells = (
            column.astype(object).fillna("").astype(str).astype(object) if wanted.type == "tensor(string)" else column
        )
        feed[wanted.name] = cells.to_numpy().reshape(-1, 1)
    outputs = dict(zip([output.name for output in session.get_outputs()], session.run(None, feed), strict=True))
    assert_agree(case, outputs["label"].tolist(), outputs.get("probabilities"))


def test_onnx(service, case):
    check_onnx(service, case)


@pytest.fixture(scope="module")
def bounded(service):
    """A model with outliers, a sentinel and a span between two times, and rows beyond all that it saw."""

    def table(rows, seed, spread):
        rng = np.random.default_rng(seed)
        opened = pd.to_datetime(rng.normal(1.6e9, 2e7 * spread, rows).round(), unit="s")
        days = rng.exponential(20 * spread, rows).round()
        made = pd.DataFrame({"a": rng.normal(0, spread, rows).round(3), "b": rng.normal(5, spread, rows).round(3)})
        made = made.assign(opened=opened, seen=opened + pd.to_timedelta(days, unit="D"))
        made["y"] = np.where(made.a - made.b + 5 + (days - 20) / 15 + rng.logistic(size=rows) > 0, "yes", "no")
        made.loc[::20, "b"] = -999
        made.loc[7, "a"] = 123456.7
        made.loc[10::40, ["a", "y"]] = [-80.5, "yes"]
        return made

    parts = {"opened": ["trend"], "seen": ["trend", {"since": "opened"}]}
    model = service.train(table(2000, 1, 1), time_features=parts)
    codes = {warning["code"] for warning in service.send("GET", f"models/{model}").json()["warnings"]}
    assert {"outliers", "sentinel_value"} <= codes
    rows = table(200, 2, 5).drop(columns="y")
    return model, rows, *service.predict(model, rows)


def test_onnx_bounds_values_as_the_service_does(service, bounded):
    check_onnx(service, bounded)


@pytest.mark.parametrize("width", [6, 9000])
def test_onnx_on_vectors_and_sparse_rows(service, width):
    rng = np.random.default_rng(0)
    x = np.zeros((150, width), np.float32)
    x[:, -6:] = rng.normal(size=(150, 6))
    y, dense, sparse = x[:, -3:].argmax(axis=1), io.BytesIO(), io.BytesIO()
    np.savez(dense, features=x + 500, label=y)
    dump_svmlight_file(x, y, sparse)
    for file, rows in [(dense, x + 500), (sparse, x)]:
        model = service.train(file.getvalue(), target="label", strength=0.01)
        labels, probabilities = onnx_session(service, model).run(None, {"features": rows})
        assert_agree((None, None, *service.predict(model, file.getvalue())), labels.tolist(), probabilities)


@pytest.fixture(params=["sqlite", "postgresql"])
def run_sql(request, service):
    """Puts rows in a table of the database, and gives the labels and probabilities of a model's query on it."""
    is_sqlite = request.param == "sqlite"
    connect = sqlite3.connect if is_sqlite else psycopg.connect
    connection = connect(":memory:" if is_sqlite else os.environ["TEST_POSTGRES"] + "/postgres")
    types = {"f": "DOUBLE PRECISION", "b": "BOOLEAN", "M": "TIMESTAMP", "i": "BIGINT"}

    def run(model, rows):
        rows = rows.assign(id=range(len(rows)))
        columns = ['"{}" {}'.format(name.replace('"', '""'), types.get(rows[name].dtype.kind, "TEXT")) for name in rows]
        connection.execute(f'CREATE TEMPORARY TABLE "new rows" ({", ".join(columns)})')
        times = {name: rows[name].astype(str) for name in rows if rows[name].dtype.kind == "M"}
        values = rows.assign(**times).astype(object).where(rows.notna(), None).values.tolist()
        markers = ", ".join(["?" if is_sqlite else "%s"] * len(columns))
        connection.cursor().executemany(f'INSERT INTO "new rows" VALUES ({markers})', values)
        options = {"format": "sql", "dialect": request.param, "table": "new rows", "keep": "id"}
        query = service.send("GET", f"models/{model}/export", params=options).content.decode()
        result = sorted(connection.execute(query).fetchall())
        connection.execute('DROP TABLE "new rows"')
        return [row[1] for row in result], [row[2:] for row in result]

    yield run
    connection.close()


def test_sql(run_sql, case):
    assert_agree(case, *run_sql(*case[:2]))


def test_sql_bounds_values_as_the_service_does(run_sql, bounded):
    assert_agree(bounded, *run_sql(*bounded[:2]))


def assert_sql_agrees(service, run_sql, model, rows):
    assert_agree((model, rows, *service.predict(model, rows)), *run_sql(model, rows))


def test_sql_reads_words_in_a_number_column_as_the_service_does(service, run_sql, bounded):
    model, rows = bounded[0], bounded[1].head(10)
    cells = ["unknown", "NULL", "nan", "None", "#N/A", " n/a ", "", "-", " 1.5", "-2e-1"]
    assert_sql_agrees(service, run_sql, model, rows.assign(a=cells))
    assert_sql_agrees(service, run_sql, model, rows.head(2).assign(seen=["0001-01-01", "0000-00-00 00:00:00"]))
    # The service refuses this row. A query cannot, so it gives no answer for it.
    labels, probabilities = run_sql(model, rows.head(2).assign(a=["twelve", "1"]))
    assert (labels[0], *probabilities[0]) == (None, None, None) and labels[1] is not None


@pytest.mark.parametrize("per_second", [1, 1000])
def test_sql_reads_unix_time_as_the_service_does(service, run_sql, bounded, per_second):
    model, rows = bounded[0], bounded[1].head(30)
    seconds = (rows.seen - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
    assert_agree((model, rows, *service.predict(model, rows)), *run_sql(model, rows.assign(seen=seconds * per_second)))


def test_sql_reads_durations_as_the_service_does(service, run_sql):
    seconds = np.random.default_rng(0).integers(0, 100_000, 400)
    rows = pd.DataFrame({"wait": [f"{s // 3600}:{s // 60 % 60:02}:{s % 60:02}" for s in seconds]})
    model = service.train(rows.assign(y=np.where(seconds + seconds % 7 * 5000 > 60_000, "yes", "no")))
    assert_sql_agrees(service, run_sql, model, pd.concat([rows, pd.DataFrame({"wait": ["14:05", "90"]})]))


@pytest.mark.parametrize("run_sql", ["sqlite"], indirect=True)
def test_sqlite_gives_no_answer_for_a_day_that_does_not_exist(run_sql, bounded):
    labels, _ = run_sql(bounded[0], bounded[1].head(2).assign(seen=["2024-02-30", "2024-02-29"]))
    assert labels[0] is None and labels[1] is not None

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


def test_onnx(service, case):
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


def check_sql(service, case, connection, dialect, marker):
    rows = case[1].assign(id=range(len(case[1])))
    types = {"f": "DOUBLE PRECISION", "b": "BOOLEAN", "M": "TIMESTAMP", "i": "INTEGER"}
    columns = ['"{}" {}'.format(name.replace('"', '""'), types.get(rows[name].dtype.kind, "TEXT")) for name in rows]
    connection.execute(f'CREATE TEMPORARY TABLE "new rows" ({", ".join(columns)})')
    values = rows.assign(seen=rows.seen.astype(str)).astype(object).where(rows.notna(), None).values.tolist()
    connection.cursor().executemany(f'INSERT INTO "new rows" VALUES ({", ".join([marker] * len(columns))})', values)
    options = {"format": "sql", "dialect": dialect, "table": "new rows", "keep": "id"}
    query = service.send("GET", f"models/{case[0]}/export", params=options).content.decode()
    result = sorted(connection.execute(query).fetchall())
    assert_agree(case, [row[1] for row in result], [row[2:] for row in result])


def test_sqlite(service, case):
    check_sql(service, case, sqlite3.connect(":memory:"), "sqlite", "?")


def test_postgresql(service, case):
    with psycopg.connect(os.environ["TEST_POSTGRES"] + "/postgres") as connection:
        check_sql(service, case, connection, "postgresql", "%s")

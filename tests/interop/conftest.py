"""Starts the built linclass, and makes the tables that the other clients are tried on."""

import os
import subprocess
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests

BINARY = os.environ.get("LINCLASS_BINARY", Path(__file__).parents[2] / "target/debug/linclass")


class Service:
    def __init__(self, address):
        self.address = address
        self.url = f"http://{address}"
        self.http = requests.Session()
        self.http.trust_env = False

    def send(self, method, path, **request):
        reply = self.http.request(method, f"{self.url}/api/v1/{path}", timeout=120, **request)
        assert reply.ok, reply.text
        return reply

    def upload(self, data):
        content = data.to_csv(index=False).encode() if isinstance(data, pd.DataFrame) else data
        return self.send("POST", "datasets", data=content).json()

    def train(self, data, **spec):
        job = self.send(
            "POST", "jobs?wait=100", json={"dataset": self.upload(data)["id"], "target": "y", **spec}
        ).json()
        assert job["status"] == "succeeded", job
        return job["model"]

    def predict(self, model, data):
        """The labels, and the probabilities as a matrix if there are any."""
        content = data.to_csv(index=False).encode() if isinstance(data, pd.DataFrame) else data
        rows = self.send("POST", f"models/{model}/predict", data=content).json()["predictions"]
        return [row["label"] for row in rows], np.array([list(row.get("probabilities", {}).values()) for row in rows])


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    command = [BINARY, "--listen", "127.0.0.1:0", "--data-dir", tmp_path_factory.mktemp("data")]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        address = process.stderr.readline().split("http://")[1].strip()
        threading.Thread(target=process.stderr.read, daemon=True).start()
        yield Service(address)
        process.terminate()


def make_table(rows, seed, labels, unseen=False):
    """Every scalar type, with missing values, and with names and levels that need quoting."""
    rng = np.random.default_rng(seed)
    cities = ["Oslo", "O'Fallon", 'The "Hub"', "Århus", "a;--b"] + ["Atlantis"] * unseen
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows).astype(float),
            'net "worth"': 1.7e9 + rng.normal(0, 900, rows).round(2),
            "city": rng.choice(cities, rows).astype(object),
            "shop": [f"s{n}" for n in rng.zipf(1.3, rows) % (400 if unseen else 300)],
            "member": rng.random(rows) < 0.4,
            "seen": pd.to_datetime(rng.integers(-3e8, 1.8e9, rows), unit="s"),
        }
    )
    signal = (table.age - 50).abs() / 12 + (table.city == "O'Fallon") - table.member + (table.seen.dt.month > 8)
    signal += (table['net "worth"'] - 1.7e9) / 1500 + rng.logistic(size=rows)
    signal += 1.5 * (table.age > 40) * (table.city == "Oslo") - 1.5 * table.member * (table.seen.dt.hour < 12)
    table["y"] = np.array(labels)[pd.qcut(signal, len(labels), labels=False)]
    for column in ["age", "city", "seen"]:
        table.loc[rng.random(rows) < 0.1, column] = None
    return table


EVERY_PART = {"seen": ["trend", "month", "weekday", "hour"]}
MODELS = {
    "plain": (["no", "yes"], {}),
    "timed": (["no", "yes"], {"time_features": EVERY_PART}),
    "monotone": (["no", "yes"], {"monotone": {"age": "increasing"}, "clip": False}),
    "interacting": (
        ["a", "b", "c"],
        {
            "time_features": EVERY_PART,
            "temperature": 0.9,
            "terms": [
                {"columns": ["age"], "curve": 1, "spikes": 0.3},
                {"columns": ["age", "shop"]},
                {"columns": ['net "worth"', "city", "seen:hour"]},
            ],
        },
    ),
    "unpenalised": ([0, 1], {"strength": 0, "exclude": ["shop"], "positive": 0}),
    "threshold": ([False, True], {"loss": "hinge", "bins": 6, "decision": {"min_recall": 0.9}}),
    "abstaining": (
        ["a'", "b", "c"],
        {"crosses": [["city", "age"], ["seen:weekday", "member"]], "decision": {"abstain": 0.7}},
    ),
    "costs": ([1, 2, 3], {"loss": "square", "class_weight": {"1": 2}, "decision": {"costs": {"2": {"1": 4, "3": 4}}}}),
    "label-only": ([0.5, 1.5], {"loss": "square", "validation": {"method": "none"}, "types": {"y": "category"}}),
}


@pytest.fixture(scope="session", params=MODELS)
def case(request, service):
    """A model, new rows for it, and what /predict says of them."""
    labels, spec = MODELS[request.param]
    model = service.train(make_table(3000, 1, labels), model=request.param, **spec)
    rows = make_table(300, 2, labels, unseen=True).drop(columns=["y", *spec.get("exclude", [])])
    return model, rows, *service.predict(model, rows)


def assert_agree(case, labels, probabilities):
    _, _, expected_labels, expected = case
    assert [None if label == "" else label for label in labels] == expected_labels
    if expected.size:
        np.testing.assert_allclose(probabilities, expected, rtol=0, atol=1e-5)

"""Starts replicas of the built linclass, and the servers that they share."""

import os
import subprocess
import uuid
from pathlib import Path

import psycopg
import pytest
import requests
from servers import BUCKET, KEYS, Postgres, Seaweed, eventually

ROOT = Path(__file__).parents[2]
BINARY = os.environ.get("LINCLASS_BINARY", ROOT / "target/debug/linclass")
CHURN = (ROOT / "examples/churn.csv").read_bytes()
ROW = {"tenure": 3, "contract": "monthly", "plan": "plus", "monthly_charge": 60, "support_calls": 4, "autopay": False}


class Replica:
    def __init__(self, folder, flags, variables, wrapper=()):
        self.log = folder / f"{uuid.uuid4().hex}.log"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "LINCLASS_"))}
        command = [*wrapper, BINARY, "--listen=127.0.0.1:0", f"--data-dir={folder / 'data'}", *flags]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, env=inherited | variables, stderr=log)
        self.http = requests.Session()
        self.http.trust_env = False

    def has_started(self):
        """Waits until it listens or has exited."""
        eventually(lambda: "listening on " in self.log.read_text() or self.process.poll() is not None)
        return "listening on " in self.log.read_text()

    @property
    def url(self):
        assert self.has_started(), self.log.read_text()
        return self.log.read_text().split("listening on ")[1].split()[0]

    def refusal(self):
        assert self.process.wait(60) != 0
        return self.log.read_text()

    def send(self, method, path, **request):
        """A path without a leading slash is under /api/v1."""
        return self.http.request(
            method, self.url + ("" if path[0] == "/" else "/api/v1/") + path, timeout=120, **request
        )

    def ask(self, method, path, **request):
        reply = self.send(method, path, **request)
        assert reply.ok, reply.text
        return reply.json() if reply.content else None

    def upload(self, data=CHURN):
        return self.ask("POST", "datasets", data=data)["id"]

    def train(self, dataset, **spec):
        job = self.ask("POST", "jobs?wait=100", json={"dataset": dataset, "target": "churned", "model": "m", **spec})
        assert job["status"] == "succeeded", job
        return job["model"]

    def post_slow_job(self, dataset, epochs=10_000_000, **request):
        spec = {"solver": "sgd", "batch_size": 1, "epochs": epochs, "validation": {"method": "none"}}
        return self.ask("POST", "jobs", json={"dataset": dataset, "target": "churned", "model": "m", **spec}, **request)

    def job_when(self, job, **wanted):
        def look():
            now = self.send("GET", f"jobs/{job['id']}?wait=0.05").json()
            return all(now.get(name) == value for name, value in wanted.items()) and now

        return eventually(look)

    def predict(self, reference="m"):
        return self.send("POST", f"models/{reference}/predict", json={"rows": [ROW]})

    def metric(self, series):
        lines = self.send("GET", "/metrics").text.splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"linclass_{series} "))

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*flags, wrapper=(), **variables):
        started.append(Replica(tmp_path, flags, variables, wrapper))
        return started[-1]

    yield start
    for replica in started:
        replica.kill()


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def seaweed():
    with Seaweed() as server:
        yield server


class Cluster:
    """An empty database and an empty prefix."""

    def __init__(self, start, postgres, seaweed):
        self.launch, self.name = start, f"test_{uuid.uuid4().hex}"
        with psycopg.connect(f"{postgres.url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {self.name}")
        self.variables = KEYS | {
            "AWS_ENDPOINT_URL": seaweed.url,
            "LINCLASS_DATABASE_URL": f"{postgres.url}/{self.name}",
            "LINCLASS_STORAGE_URL": f"s3://{BUCKET}/{self.name}",
            "LINCLASS_LEASE_SECONDS": "2",
        }

    def start(self, *flags, **variables):
        return self.launch(*flags, **self.variables | variables)

    def sql(self, statement):
        with psycopg.connect(self.variables["LINCLASS_DATABASE_URL"], autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchall()


@pytest.fixture
def cluster(start, postgres, seaweed):
    return Cluster(start, postgres, seaweed)

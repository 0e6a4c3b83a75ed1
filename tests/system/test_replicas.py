"""Several processes on one PostgreSQL and one S3 server."""

import json
import random
import signal
import threading
import time
from collections import Counter
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
from conftest import CHURN, Cluster
from servers import eventually


def test_replicas_that_start_together_migrate_once(cluster):
    replicas = [cluster.start() for _ in range(5)]
    assert all(replica.ask("GET", "/health/ready") for replica in replicas)
    assert cluster.sql("SELECT version FROM format ORDER BY 1") == [(1,), (2,), (3,), (4,)]
    assert cluster.sql("SELECT COUNT(*) FROM folder") == [(1,)]


@pytest.mark.parametrize("with_notices", [True, False])
def test_any_replica_takes_any_request(cluster, with_notices):
    one, two, worker = cluster.start("--role=api"), cluster.start("--role=api"), cluster.start("--role=worker")
    assert "--role worker" in worker.send("GET", "jobs").json()["detail"]
    if not with_notices:
        cluster.sql("DROP FUNCTION announce_job, announce_model CASCADE")
    dataset = one.upload()
    job = two.post_slow_job(dataset)
    events = one.send("GET", f"jobs/{job['id']}/events", stream=True).iter_lines(chunk_size=None)
    states = (json.loads(line[6:]) for line in events if line.startswith(b"data: "))
    costs = (state["progress"] for state in states if state["progress"]["cost"])
    assert next(costs)["iteration"] < next(costs)["iteration"]
    two.ask("POST", f"jobs/{job['id']}/cancel")
    assert list(states)[-1]["status"] == "cancelled"
    eventually(lambda: worker.metric("workers_busy") == 0)

    assert one.train(dataset) == "m@1"
    assert one.predict().json() == two.predict().json()
    assert one.train(dataset, strength=1) == "m@2" == one.predict().json()["model"]
    eventually(lambda: two.predict().json()["model"] == "m@2")
    one.ask("PUT", "models/m/aliases/production", json={"version": 1})
    eventually(lambda: two.predict().json()["model"] == "m@1")
    one.ask("DELETE", "models/m@2")
    eventually(lambda: two.predict("m@2").status_code == 404)
    one.ask("DELETE", f"datasets/{dataset}")
    assert two.send("GET", f"datasets/{dataset}/rows").status_code == 404
    eventually(lambda: worker.metric("dataset_cache_bytes") == 0)


@pytest.mark.parametrize("lost", ["postgres", "seaweed"])
def test_an_outage_spares_cached_models_and_ends_without_a_restart(cluster, request, lost):
    server, replica = request.getfixturevalue(lost), cluster.start("--lease-seconds=60")
    dataset = replica.upload()
    replica.train(dataset)
    answer = replica.predict().json()
    job = replica.job_when(replica.post_slow_job(dataset, epochs=3000), status="running")
    server.stop()
    try:
        refused = replica.send("POST", "datasets", data=CHURN)
        assert (refused.status_code, refused.json()["code"]) == (503, "unavailable") and refused.headers["retry-after"]
        assert replica.send("GET", "/health/ready").status_code == 503 and replica.ask("GET", "/health/live")
        assert replica.send("GET", "jobs").status_code == (503 if lost == "postgres" else 200)
        eventually(lambda: "could not store a model" in replica.log.read_text())
        assert replica.predict().json() == replica.predict("m@1").json() == answer
    finally:
        server.start()
    assert replica.job_when(job, status="succeeded")["attempts"] == 1
    assert replica.train(replica.upload()) == "m@3" and replica.ask("GET", "/health/ready")
    assert cluster.start().predict("m@1").json() == answer


def test_a_job_whose_own_file_cannot_be_had_fails_and_holds_up_no_other(cluster, seaweed):
    api = cluster.start("--role=api")
    refused, other = api.upload(), api.upload()

    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            if refused in self.path:
                return self.send_error(403)
            store = HTTPConnection(seaweed.url.removeprefix("http://"))
            store.request(
                self.command, self.path, self.rfile.read(int(self.headers["content-length"] or 0)), self.headers
            )
            reply = store.getresponse()
            self.send_response_only(reply.status)
            for header in reply.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply.read())

        do_GET = do_PUT = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        cluster.start("--role=worker", "--workers=1", AWS_ENDPOINT_URL=f"http://127.0.0.1:{proxy.server_port}")
        job = api.post_slow_job(refused)
        assert api.train(other) == "m@1"
        proxy.shutdown()
    assert "403" in api.job_when(job, status="failed", attempts=3)["error"]["detail"]


def test_a_frozen_object_store_holds_up_neither_deleting_nor_handing_back(cluster, seaweed):
    api, worker = cluster.start("--role=api", "--max-uploads=1"), cluster.start("--role=worker")
    dataset = api.upload()
    api.train(dataset)
    seaweed.process.send_signal(signal.SIGSTOP)
    try:
        job = api.job_when(api.post_slow_job(dataset, epochs=1), status="running")
        assert api.http.delete(f"{api.url}/api/v1/models/m@1", timeout=20).status_code == 204
        with pytest.raises(requests.Timeout):
            api.http.post(f"{api.url}/api/v1/datasets", data=CHURN, timeout=1)
        assert api.send("POST", "datasets", data=CHURN).status_code == 429
        worker.process.terminate()
        api.job_when(job, status="queued", attempts=0)
    finally:
        seaweed.process.send_signal(signal.SIGCONT)


def test_a_worker_that_was_paused_cannot_write_a_second_result(cluster):
    api, paused = cluster.start("--role=api"), cluster.start("--role=worker")
    job = api.post_slow_job(api.upload(), epochs=3000)
    eventually(lambda: paused.metric("workers_busy") == 1)
    paused.process.send_signal(signal.SIGSTOP)
    cluster.start("--role=worker")
    done = api.job_when(job, status="succeeded")
    paused.process.send_signal(signal.SIGCONT)
    eventually(lambda: 'status="dropped"' in paused.log.read_text())
    assert done["attempts"] == 2 and api.job_when(job) == done
    assert cluster.sql("SELECT version FROM versions") == [(1,)]


def test_every_job_ends_once_while_workers_die_and_postgresql_restarts(cluster, postgres):
    rng, replicas = random.Random(1), [cluster.start() for _ in range(3)]
    dataset = replicas[0].upload()
    cluster.sql("""
        CREATE TABLE endings (id TEXT);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO endings VALUES (NEW.id); RETURN NULL; END';
        CREATE TRIGGER note AFTER UPDATE ON jobs FOR EACH ROW WHEN (NEW.finished_at IS NOT NULL) EXECUTE FUNCTION note()
    """)
    jobs = []
    for turn in range(10):
        eventually(lambda: all(replica.send("GET", "/health/ready").ok for replica in replicas))
        jobs += [rng.choice(replicas).post_slow_job(dataset, epochs=rng.randrange(100, 400)) for _ in range(20)]
        time.sleep(rng.random() / 3)
        victim = rng.randrange(3)
        if turn in (3, 7):
            postgres.stop()
            postgres.start()
        elif turn % 2:
            replicas[victim].process.send_signal(signal.SIGSTOP)
            time.sleep(3)
            replicas[victim].process.send_signal(signal.SIGCONT)
        else:
            replicas[victim].kill()
            replicas[victim] = cluster.start()
    eventually(lambda: cluster.sql("SELECT COUNT(*) FROM jobs WHERE finished_at IS NULL") == [(0,)], 300)

    ended = [replicas[0].job_when(job) for job in jobs]
    assert Counter(id for [id] in cluster.sql("SELECT id FROM endings")) == Counter(job["id"] for job in jobs)
    assert len(jobs) == 200 and any(job["attempts"] > 1 for job in ended)
    # A job may have had the bad luck to lose its worker three times.
    assert all(job["model"] or job["error"]["code"] == "too_many_attempts" for job in ended)
    made = {job["model"]: job["id"] for job in ended if job["model"]}
    assert dict(cluster.sql("SELECT name || '@' || version, job FROM versions")) == made
    assert set(made) == {f"m@{version + 1}" for version in range(len(made))} and len(made) >= 195
    assert all(replicas[1].predict(reference).ok for reference in made)
    print(f"{len(made)} succeeded; attempts: {Counter(job['attempts'] for job in ended)}")


def test_a_large_dataset_goes_up_in_parts_and_local_copies_are_bounded(cluster, seaweed):
    api, worker = cluster.start("--role=api"), cluster.start("--role=worker", "--dataset-cache-bytes=30000000")
    header, rows = CHURN.split(b"\n", 1)
    for _ in range(3):
        dataset = api.upload(header + b"\n" + rows * 1000)
        api.train(dataset, strength=1, features=["tenure"])
    size = api.ask("GET", f"datasets/{dataset}")["bytes"]
    assert 10e6 < size <= worker.metric("dataset_cache_bytes") <= 30e6
    # S3 ends the tag of a multipart object with its number of parts.
    assert f'-{-(-size // 2**23)}"' in seaweed.send("HEAD", f"/{cluster.name}/datasets/{dataset}.arrows", "-I").stdout


def test_tls_is_verified_to_both(cluster, postgres, seaweed):
    database = cluster.variables["LINCLASS_DATABASE_URL"] + "?sslmode=verify-full"
    secure = {
        "LINCLASS_DATABASE_URL": f"{database}&sslrootcert={postgres.certificate}",
        "AWS_ENDPOINT_URL": seaweed.tls_url,
        "SSL_CERT_FILE": str(seaweed.certificate),
    }
    replica = cluster.start(**secure)
    assert replica.train(replica.upload()) == "m@1"
    others = (
        "pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    assert cluster.sql(f"SELECT DISTINCT ssl FROM {others}") == [(True,)]
    assert "certificate" in cluster.start(**secure | {"LINCLASS_DATABASE_URL": database}).refusal()
    assert "object store" in cluster.start(**secure | {"SSL_CERT_FILE": str(postgres.certificate)}).refusal()


def test_settings_that_would_lose_or_leak_are_refused(cluster, start, postgres, seaweed):
    first, other = cluster.start(), Cluster(start, postgres, seaweed)
    first.upload()
    prefix = {"LINCLASS_STORAGE_URL": cluster.variables["LINCLASS_STORAGE_URL"]}
    assert "has been used before" in other.start(**prefix).refusal()
    assert other.start().url and "another database" in other.start(**prefix).refusal()
    assert "files are not in" in start(LINCLASS_DATABASE_URL=cluster.variables["LINCLASS_DATABASE_URL"]).refusal()
    assert "--database-url" in start("--role=worker").refusal()
    # Were it to ask for credentials after all, it would ask this test's own server.
    keyless = {name: value for name, value in cluster.variables.items() if "KEY" not in name}
    assert "--aws-metadata" in start(**keyless, AWS_METADATA_ENDPOINT=seaweed.url).refusal()
    wrong = cluster.start(LINCLASS_DATABASE_URL=postgres.url.replace("linclass@", "nobody:hunter2@")).refusal()
    assert "nobody" in wrong and "hunter2" not in wrong

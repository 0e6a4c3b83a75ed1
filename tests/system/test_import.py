"""Importing what other programs have written to S3."""

import io
import uuid

import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pytest
from conftest import CHURN
from proxy import Proxy
from servers import BUCKET, KEYS, eventually

TABLE = pd.read_csv(io.BytesIO(CHURN))
HEADER, ROWS = CHURN.split(b"\n", 1)
LARGE = HEADER + b"\n" + ROWS * 40


class Exports:
    """An empty prefix."""

    def __init__(self, seaweed, folder):
        self.seaweed, self.folder, self.name = seaweed, folder, uuid.uuid4().hex
        self.url = f"s3://{BUCKET}/{self.name}"

    def put(self, path, content):
        (self.folder / "object").write_bytes(content)
        key = f"/{self.name}{path}".replace("=", "%3D")
        assert self.seaweed.send("PUT", key, "-T", self.folder / "object").returncode == 0


@pytest.fixture
def exports(seaweed, tmp_path):
    return Exports(seaweed, tmp_path)


@pytest.fixture
def link(seaweed):
    with Proxy(seaweed.ports["s3.port"]) as proxy:
        yield proxy


@pytest.fixture
def importer(start, exports, link):
    """Its own data is in a folder, and only its imports go through the link."""
    flags = [f"--source-url={exports.url}", "--storage-timeout-seconds=2"]
    return lambda *more: start(*flags, *more, AWS_ENDPOINT_URL=link.url, **KEYS)


def post(replica, url, query="", **more):
    return replica.send("POST", f"datasets/import{query}", json={"url": url, **more})


def import_when(replica, started, is_wanted):
    return eventually(lambda: is_wanted(now := replica.ask("GET", f"imports/{started['id']}")) and now)


def is_under_way(now):
    return 0 < now["progress"]["bytes_downloaded"] < now["progress"]["bytes"]


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_a_partitioned_export_has_the_rows_that_were_written(importer, exports, tmp_path, kind):
    written = tmp_path / "written"
    layout = {"partitioning": ["plan", "contract"], "partitioning_flavor": "hive"}
    sizes = {"max_rows_per_file": 60, "max_rows_per_group": 60}
    pyarrow.dataset.write_dataset(pa.Table.from_pandas(TABLE), written, format=kind, **layout, **sizes)
    for file in written.rglob(f"*.{kind}"):
        exports.put(f"/churn/{file.relative_to(written)}".replace("%", "%25"), file.read_bytes())
    exports.put("/churn/_SUCCESS", b"")
    exports.put("/churn/.part-0.crc", b"crc\0")
    exports.put("/churn_old/part-0.csv", b"another,table\n1,2\n")

    replica = importer()
    reply = post(replica, f"{exports.url}/churn")
    assert reply.status_code == 201, reply.text

    def rows(dataset):
        return sorted(
            replica.ask("GET", f"datasets/{dataset}/rows?limit=1000")["items"], key=lambda row: row["customer_id"]
        )

    assert rows(reply.json()["id"]) == rows(replica.upload())
    replica.train(reply.json()["id"])
    assert replica.predict().ok


def test_nothing_outside_the_prefix_is_read(importer, exports, link):
    exports.put("-private/secret.csv", CHURN)
    exports.put("/one.csv", CHURN)
    replica = importer()
    outside = ["-private/", f"/../{exports.name}-private/", "/./../"]
    for url in [*(exports.url + rest for rest in outside), f"s3://{BUCKET}/", f"s3://other/{exports.name}/"]:
        assert post(replica, url).status_code == 403, url
    assert post(replica, f"{link.url}/{BUCKET}/{exports.name}/one.csv").status_code == 422
    assert link.up.carried == 0
    # An encoded `..` is only a name, which no file has.
    assert "no file" in post(replica, f"{exports.url}/%2E%2E/{exports.name}-private/").json()["detail"]
    assert post(replica, f"{exports.url}/one.csv").json()["rows"] == len(TABLE)


def test_a_refused_import_names_its_cause_and_keeps_nothing(importer, exports, tmp_path):
    exports.put("/odd/part-1.csv", CHURN)
    exports.put("/odd/part-2.csv", CHURN.replace(b"tenure", b"months"))
    exports.put("/large/part-1.csv", LARGE)
    replica = importer("--max-file-bytes=1000000")
    refused = post(replica, f"{exports.url}/odd/")
    assert refused.status_code == 422 and "part `part-2.csv` has no column `tenure`" in refused.json()["detail"]
    assert post(replica, f"{exports.url}/large/").status_code == 413
    assert replica.ask("GET", "datasets")["items"] == []
    assert not [*(tmp_path / "data/datasets").iterdir(), *(tmp_path / "data/scratch").iterdir()]
    assert post(replica, f"{exports.url}/odd/", absent="missing").json()["rows"] == 2 * len(TABLE)


def test_an_import_survives_a_slow_link_that_breaks_and_can_be_followed(importer, exports, link):
    for part in range(2):
        exports.put(f"/part-{part}.csv", LARGE)
    replica = importer()
    link.down.bytes_per_second = 2 * len(LARGE) / 3
    link.down.fault_after_bytes, link.down.faults_left = len(LARGE) // 3, 3
    started = post(replica, exports.url, "?wait=0")
    assert started.status_code == 202
    assert import_when(replica, started.json(), is_under_way)["progress"]["files"] == 2
    ended = replica.ask("GET", f"{started.headers['location']}?wait=60")
    assert ended["status"] == "succeeded" and link.down.faults == 3, ended
    assert (
        replica.ask("GET", f"datasets/{ended['dataset']}")["rows"] == ended["progress"]["rows_read"] == 80 * len(TABLE)
    )
    assert ended["progress"]["bytes_downloaded"] == 2 * len(LARGE)


def test_another_replica_follows_an_import_cancels_it_and_sees_its_process_die(cluster, exports, link):
    exports.put("/part-0.csv", LARGE)
    first, other = cluster.start(f"--source-url={exports.url}", AWS_ENDPOINT_URL=link.url), cluster.start()
    assert first.url
    link.down.bytes_per_second = len(LARGE) / 60
    cancelled, orphaned = (post(first, exports.url, "?wait=0").json() for _ in range(2))
    import_when(other, cancelled, is_under_way)
    assert other.ask("POST", f"imports/{cancelled['id']}/cancel")["status"] == "cancelled"
    first.kill()
    assert "post it again" in import_when(other, orphaned, lambda now: now["status"] == "failed")["error"]["detail"]
    assert other.ask("GET", "datasets")["items"] == []


def test_a_worker_with_an_empty_disk_trains_on_a_combination(cluster):
    api = cluster.start("--workers=0")
    parts = [api.upload(TABLE[rows].to_csv(index=False)) for rows in (slice(600), slice(500, None))]
    combined = api.ask("POST", "datasets/combine", json={"parts": parts, "key": "customer_id"})
    other = cluster.start()
    assert other.send("DELETE", f"datasets/{parts[0]}").status_code == 409
    models = [api.train(dataset) for dataset in (combined["id"], api.upload())]
    found, expected = (api.predict(model).json()["predictions"][0]["probabilities"] for model in models)
    assert found == pytest.approx(expected, abs=1e-4)

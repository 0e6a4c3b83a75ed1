"""S3 behind a link that is slow, is cut or goes silent, and files that the database has forgotten."""

import re

import pytest
from conftest import CHURN
from proxy import Proxy
from servers import eventually

TIMEOUT = 3
HEADER, ROWS = CHURN.split(b"\n", 1)
# As stored, the first goes up in one request and the second in parts.
MEDIUM, LARGE = (HEADER + b"\n" + ROWS * copies for copies in (300, 1000))


@pytest.fixture
def link(seaweed):
    with Proxy(seaweed.ports["s3.port"]) as proxy:
        yield proxy


@pytest.fixture
def replica(cluster, link):
    replica = cluster.start(f"--storage-timeout-seconds={TIMEOUT}", AWS_ENDPOINT_URL=link.url)
    assert replica.url
    return replica


def last_row(replica, dataset):
    """Reading any row downloads the whole file, and verifies its checksum."""
    rows = replica.ask("GET", f"datasets/{dataset}")["rows"]
    return replica.send("GET", f"datasets/{dataset}/rows?after={rows - 1}")


def assert_whole(replica, dataset):
    assert last_row(replica, dataset).json()["items"][0]["customer_id"] == ROWS.splitlines()[-1].split(b",")[0].decode()


@pytest.mark.parametrize("file", [MEDIUM, LARGE], ids=["whole", "in parts"])
def test_a_slow_upload_may_take_longer_than_the_timeout(cluster, link, replica, file):
    other = cluster.start()
    size = other.ask("POST", "datasets", data=file)["bytes"]
    link.up.bytes_per_second = size / (1.5 * TIMEOUT)
    assert_whole(other, replica.upload(file))


def test_an_upload_that_is_cut_is_sent_again(cluster, link, replica):
    link.up.fault_after_bytes, link.up.faults_left = 2_000_000, 2
    assert_whole(cluster.start(), replica.upload(LARGE))
    assert link.up.faults == 2


@pytest.mark.parametrize(("fault", "count"), [("cut", 6), ("stall", 1)])
def test_a_download_resumes_where_it_broke_off(cluster, link, replica, fault, count):
    dataset = cluster.start().ask("POST", "datasets", data=LARGE)
    link.down.fault, link.down.fault_after_bytes, link.down.faults_left = fault, 1_000_000, count
    assert_whole(replica, dataset["id"])
    assert link.down.faults == count and link.down.carried < dataset["bytes"] + 900_000


@pytest.mark.parametrize(
    ("silent_from", "file"),
    [(b"", None), (b"PUT ", b"a,b\n1,2\n"), (b"", MEDIUM)],
    ids=["download", "only the upload", "large upload"],
)
def test_silence_ends_in_a_503(cluster, link, replica, silent_from, file):
    dataset = cluster.start().upload()
    link.up.silent_from = silent_from
    # By its size alone the large file would be given minutes, which is more than this client waits.
    refused = replica.send("POST", "datasets", data=file) if file else last_row(replica, dataset)
    assert refused.status_code == 503 and "--storage-timeout-seconds" in refused.json()["detail"]
    link.up.silent_from = None
    assert_whole(replica, dataset)


def test_a_file_that_was_set_aside_comes_back_with_its_row(cluster, seaweed, link):
    first = cluster.start()
    dataset = first.upload()
    first.kill()
    cluster.sql("CREATE TABLE saved AS SELECT * FROM datasets; DELETE FROM datasets")
    live, aside = (f"/{cluster.name}/{folder}/{dataset}.arrows" for folder in ("datasets", "orphans/datasets"))

    # Only a file of over a day's age is set aside, so the listing is made to say that it is from another year.
    link.down.rewrite = lambda chunk: re.sub(rb"<LastModified>\d{4}", b"<LastModified>2020", chunk)
    second = cluster.start(AWS_ENDPOINT_URL=link.url)
    eventually(lambda: "set aside" in second.log.read_text())
    second.kill()
    assert [seaweed.has(live), seaweed.has(aside)] == [False, True]

    cluster.sql("INSERT INTO datasets SELECT * FROM saved")
    assert_whole(cluster.start(), dataset)
    assert [seaweed.has(live), seaweed.has(aside)] == [True, False]

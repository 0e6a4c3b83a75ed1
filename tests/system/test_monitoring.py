"""Counts and the log of predictions across replicas, and while the store is away."""

import pytest
from conftest import CHURN
from servers import eventually


def test_the_rows_of_all_replicas_meet(cluster):
    one, two, three = cluster.start(), cluster.start("--role=api"), cluster.start("--role=api")
    one.train(one.upload())
    one.ask("PUT", "models/m/log", json={"key": "customer_id"})
    eventually(lambda: two.predict().json()["warnings"])
    before = two.ask("GET", "models/m/monitor")["rows"]
    for replica in (one, two):
        replica.ask("POST", "models/m/predict", data=CHURN)
    eventually(lambda: three.ask("GET", "models/m/monitor")["rows"] == before + 2000)
    eventually(lambda: three.ask("GET", "models/m/log")["rows"] == 2001)
    assert three.ask("POST", "models/m/feedback", data=CHURN)["matched"] == 1000
    assert two.ask("GET", "models/m/monitor")["actual"]["rows"] == 1000

    three.ask("DELETE", "models/m/log")
    eventually(lambda: not two.predict().json()["warnings"])
    assert cluster.sql("SELECT COUNT(*) FROM log_files") == [(0,)]


@pytest.mark.parametrize("lost", ["postgres", "seaweed"])
def test_an_outage_costs_only_the_rows_beyond_the_buffer(cluster, request, lost):
    server, replica = request.getfixturevalue(lost), cluster.start("--log-buffer-bytes=300000")
    replica.train(replica.upload())
    replica.ask("PUT", "models/m/log", json={"key": "customer_id"})
    replica.ask("POST", "models/m/predict?monitor=false", data=CHURN)
    server.stop()
    try:
        for _ in range(20):
            assert len(replica.ask("POST", "models/m/predict", data=CHURN)["predictions"]) == 1000
        assert replica.send("POST", "models/m/feedback", data=CHURN).status_code == 503
    finally:
        server.start()

    def totals():
        log = replica.send("GET", "models/m/log").json()
        return log.get("rows", 0) + log.get("dropped", 0) == 20_000 and log

    log = eventually(totals)
    assert log["rows"] >= 1000 and log["dropped"] == replica.metric("log_dropped_rows_total") >= 10_000
    assert eventually(lambda: replica.send("GET", "models/m/monitor").json().get("rows")) == 20_000

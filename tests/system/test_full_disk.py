"""A data folder on a small file system of its own, which something else fills to the last byte."""

import contextlib
from pathlib import Path

from conftest import CHURN
from servers import eventually


def test_uploads_get_507_while_predict_cancel_and_delete_work(start, tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    mounted = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        f'mount -t tmpfs -o size=24m none {folder}; exec "$@"',
    ]
    service = start("--workers=1", wrapper=[*mounted, "sh"])
    dataset, spare = service.upload(), service.upload()
    assert [service.train(dataset), service.train(dataset)] == ["m@1", "m@2"]
    jobs = [service.post_slow_job(dataset) for _ in range(20)]
    inside = Path(f"/proc/{service.process.pid}/root{folder}")

    too_large = service.send("POST", "datasets", data=CHURN + CHURN.split(b"\n", 1)[1] * 1000)
    assert too_large.status_code == 507 and not any((inside / "scratch").iterdir())
    service.ask("DELETE", f"datasets/{service.upload()}")

    def fill():
        with contextlib.suppress(OSError), open(inside / "filler", "ab", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))

    fill()
    refused = service.send("POST", "datasets", data=CHURN)
    assert (refused.status_code, refused.json()["code"]) == (507, "storage_full")
    changes = [("POST", f"jobs/{job['id']}/cancel") for job in jobs[10:]]
    for method, path in [*changes, ("DELETE", "models/m@2"), ("DELETE", f"datasets/{spare}")]:
        fill()
        service.ask(method, path)
        assert service.predict("m@1").ok
    assert service.send("POST", "jobs", json={"dataset": dataset, "target": "churned"}).status_code == 507
    for job in jobs[:10]:
        service.ask("POST", f"jobs/{job['id']}/cancel")

    # It also starts on a full disk. This process only keeps the file system mounted.
    enter = ["nsenter", "--user", "--mount", "--preserve-credentials", "--target"]
    keeper = start("--workers=0", wrapper=[*enter, str(service.process.pid), "sh", "-c", "exec sleep 600"])
    inside = Path(f"/proc/{keeper.process.pid}/root{folder}")
    eventually((inside / "filler").exists)
    service.kill()
    fill()
    service = start(wrapper=[*enter, str(keeper.process.pid)])
    assert service.predict().ok
    (inside / "filler").unlink()
    assert service.train(service.upload()) == "m@3"

"""A data folder whose database has lost its log, and with it the latest changes."""


def test_the_files_of_lost_rows_are_set_aside_and_logged(start, tmp_path):
    data = tmp_path / "data"
    first = start()
    kept = first.upload()
    # A clean stop moves the log into the database.
    first.process.terminate()
    first.process.wait()
    second = start()
    lost = second.upload()
    second.kill()
    (data / "linclass.db-wal").unlink()

    third = start()
    assert [dataset["id"] for dataset in third.ask("GET", "datasets")["items"]] == [kept]
    [warning] = [line for line in third.log.read_text().splitlines() if "WARN" in line]
    assert "days_kept=30" in warning and f"orphans/datasets/{lost}.arrows" in warning
    assert (data / f"orphans/datasets/{lost}.arrows").exists()

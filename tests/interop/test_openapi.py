"""schemathesis finds no server error, and no reply that openapi.yaml does not describe."""

import subprocess
import sys
from pathlib import Path

from conftest import make_table

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def run(service, folder, config, *more):
    (folder / "schemathesis.toml").write_text(config)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.yaml", "--checks", CHECKS]
    result = subprocess.run(
        [*command, "--seed", "1", "--max-examples", "25", *more],
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout[-8000:]


def test_with_made_up_names(service, tmp_path):
    run(service, tmp_path, "", "--phases", "coverage,fuzzing")


def test_with_real_names(service, tmp_path):
    table = make_table(200, 1, ["a", "b", "c"])
    dataset = service.upload(table)["id"]
    for spec in [
        {"decision": {"abstain": 0.6}},
        {"strength": 0, "features": ["age"]},
        {"loss": "hinge", "validation": {"method": "none"}},
    ]:
        service.train(table, model="fuzzed", **spec)
    job = service.send(
        "POST", "jobs?wait=60", json={"dataset": dataset, "target": "y", "solver": "gd", "learning_rate": 1e9}
    ).json()["id"]
    for version, resource, own in [(1, "datasets", dataset), (2, "jobs", job), (3, "models", "")]:
        names = {"id": own, "ref": f"fuzzed@{version}", "name": "fuzzed", "version": version}
        config = "[parameters]\n" + "".join(f'"path.{name}" = "{value}"\n' for name, value in names.items())
        paths = f"(models|{resource})/.*[{{]"
        run(
            service,
            tmp_path,
            config,
            "--phases",
            "fuzzing",
            "--include-path-regex",
            paths,
            "--exclude-method",
            "DELETE",
        )

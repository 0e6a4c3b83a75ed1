"""Runs each guide's `sh` blocks, and compares what they print with the block that follows each."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT

STEP = re.compile(r"^```sh\n(.*?)^```\n```\w+\n(.*?)^```$", re.DOTALL | re.MULTILINE)
FRACTION = re.compile(r"\d+\.\d+(?:e-\d+)?")


@pytest.mark.parametrize("guide", ["churn", "tickets", "embeddings", "retraining"])
def test_guide(guide, start, tmp_path):
    text, service = (ROOT / f"docs/guides/{guide}.md").read_text(), start()
    steps = STEP.findall(text)
    assert len(steps) == text.count("```sh") >= 3
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for commands, expected in steps:
        commands = commands.replace("localhost:8080", service.url).replace("/tmp/", f"{tmp_path}/")
        run = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", commands], cwd=ROOT, env=variables, capture_output=True
        )
        printed = run.stdout.decode().strip()
        assert run.returncode == 0, run.stderr
        assert FRACTION.sub("#", printed) == FRACTION.sub("#", expected.strip())
        # The guides round their figures.
        figures = [[float(figure) for figure in FRACTION.findall(output)] for output in (printed, expected)]
        assert figures[0] == pytest.approx(figures[1], abs=0.015)

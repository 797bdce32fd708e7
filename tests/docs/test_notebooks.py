import json
import re
import runpy
from pathlib import Path

import pytest
from helpers import ROOT, put

from flowers_fastai.viewer import dashboard_core

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
execute = runpy.run_path(ROOT / "notebooks/execute.py")["execute"]


@pytest.fixture
def folder(monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    put("notebooks/schedule.py", (ROOT / "notebooks/schedule.py").read_text() + "SCHEDULE = DEMO\n")
    return Path("notebooks")


def test_the_course_runs_on_the_demo_set_and_leaves_a_run_for_the_viewer(folder):
    for notebook in NOTEBOOKS[:4]:
        execute(notebook, folder)
    assert list(dashboard_core.get_training_comparison()) == ["feature_extract", "finetuned", "best_optuna"]
    assert len(dashboard_core.get_search().trials) == 2 and dashboard_core.get_metrics().test.images == 128
    assert len(dashboard_core.load_model()[1]) == 8


def test_the_fourth_notebook_rebuilds_what_is_missing(folder):
    notebook = json.loads(NOTEBOOKS[3].read_text(encoding="utf-8"))
    execute(put("start.ipynb", json.dumps(notebook | {"cells": notebook["cells"][:3]})), folder)
    assert list(dashboard_core.get_training_comparison()) == ["feature_extract", "finetuned"]


def test_the_fifth_notebook_goes_from_no_labels_to_sorted_photos_and_a_bundle(folder):
    execute(NOTEBOOKS[4], folder)
    assert len(list(Path("exports/own-photos/sorted").glob("*/*.jpg"))) == 80
    assert len(json.loads(Path("exports/own-photos/handover/classes.json").read_text())["classes"]) == 5


@pytest.mark.parametrize(("path", "steps"), list(zip(NOTEBOOKS, (3, 3, 3, 4, 0), strict=True)), ids=list("12345"))
def test_the_saved_notebooks_are_executed_concise_and_clean(path, steps):
    text = path.read_text(encoding="utf-8")
    code = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    assert text.count("## Step") == text.count("**Stop.**") == steps
    assert all(cell["execution_count"] and len(cell["source"]) <= 14 for cell in code)
    assert not any(cell["outputs"] for cell in code if "photos" in cell["metadata"].get("tags", ()))
    assert len(text) < 10**6 and not re.search(r"site-packages|[\s\"'](/home|/tmp|/root|/Users)/", text)

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT, SPECIES, draw_set

from flowers_fastai.settings.fields import Settings


def follow(guide, flowers):
    """Runs a guide's commands as a shell would, at a small size."""
    if guide != "own-photos":  # There, a size would switch the preset auto off.
        Path("settings.ini").write_text("[flowers_fastai]\nimage_size = 56")
    text = (ROOT / f"docs/guides/{guide}.md").read_text()
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).replace("\\\n", "").splitlines()
    assert len(lines) >= 2
    for command, _, output in (line.partition(" > ") for line in lines):
        program, *arguments = shlex.split(command)
        if program == "python":
            subprocess.run([sys.executable, *arguments], check=True)
            continue
        result = flowers(*arguments)
        assert result.status == 0 and result.out, (arguments, result.err)
        if output:
            Path(output).write_text(result.out)
    for code in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(code, {})


@pytest.mark.parametrize("guide", ["own-photos", "from-a-layer", "three-ways"])
def test_the_commands_of_a_guide_work(guide, flowers, monkeypatch):
    monkeypatch.setattr("flowers_fastai.workflow.ladder.FULL_SIZE", 56)
    shutil.copytree(draw_set(Path("photos"), count=20) / "aster", "new-photos", ignore=lambda _, names: names[2:])
    follow(guide, flowers)


def test_the_kaggle_guide_ends_in_a_submission(flowers):
    ids = {}
    for part, photos in (("train", draw_set(Path("a"), count=12)), ("test", draw_set(Path("b"), count=2, start=50))):
        Path("zip", part).mkdir(parents=True)
        ids[part] = {f"0{part}{n}": path.parent.name for n, path in enumerate(sorted(photos.glob("*/*")))}
        for name, path in zip(ids[part], sorted(photos.glob("*/*")), strict=True):
            path.rename(f"zip/{part}/{name}.jpg")
    pd.DataFrame(ids["train"].items(), columns=["id", "breed"]).to_csv("zip/labels.csv", index=False)
    sample = pd.DataFrame({"id": list(ids["test"]), **dict.fromkeys(SPECIES, 1 / 3)})
    sample.to_csv("zip/sample_submission.csv", index=False)
    shutil.make_archive("competition", "zip", "zip")
    follow("kaggle", flowers)
    submission = pd.read_csv("submission.csv", index_col="id")
    assert submission.idxmax(axis=1).to_dict() == ids["test"]


def test_the_docs_name_only_flags_and_pages_that_exist(flowers, monkeypatch):
    monkeypatch.setenv("COLUMNS", "250")
    commands = re.findall(r"^\| `flowers (\w+)", (ROOT / "docs/runs.md").read_text(encoding="utf-8"), re.M)
    known = set(re.findall(r"--[\w-]+", "".join(flowers(command, "--help").out for command in commands)))
    assert {f"--{name.replace('_', '-')}" for name in set(Settings.model_fields) - {"from_run"}} <= known
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        text = page.read_text(encoding="utf-8")
        assert set(re.findall(r"--[a-z][\w-]+", text)) <= known | {"--logdir", "--index-url"}, page
        assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http|#)([^)#]+)", text)), page

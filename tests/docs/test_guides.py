import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, draw_set

from flowers_fastai.settings.fields import Settings


@pytest.mark.parametrize("guide", ["own-photos", "from-a-layer", "three-ways"])
def test_the_commands_of_a_guide_work(guide, flowers):
    shutil.copytree(draw_set(Path("photos"), count=20) / "aster", "new-photos", ignore=lambda _, names: names[2:])
    Path("settings.ini").write_text("[flowers_fastai]\nimage_size = 56")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / f"docs/guides/{guide}.md").read_text(), re.S)
    commands = [shlex.split(line) for line in "".join(blocks).replace("\\\n", "").splitlines()]
    assert len(commands) >= 2
    for _, *arguments in commands:
        result = flowers(*arguments)
        assert result.status == 0 and result.out, (arguments, result.err)


def test_the_docs_name_only_flags_and_pages_that_exist(flowers, monkeypatch):
    monkeypatch.setenv("COLUMNS", "250")
    commands = ("train", "predict", "evaluate", "embed", "audit", "layers", "export", "search", "view", "cache")
    known = set(re.findall(r"--[\w-]+", "".join(flowers(command, "--help").out for command in commands)))
    assert {f"--{name.replace('_', '-')}" for name in set(Settings.model_fields) - {"from_run"}} <= known
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        text = page.read_text(encoding="utf-8")
        assert set(re.findall(r"--[a-z][\w-]+", text)) <= known | {"--logdir"}, page
        assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http|#)([^)#]+)", text)), page

import re
from pathlib import Path

import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

from flowers_fastai.settings.checking import make_settings, with_changes
from flowers_fastai.settings.fields import Settings
from flowers_fastai.settings.ini_file import render, resolve_settings
from flowers_fastai.support.errors import UsageError


def read(text, **explicit):
    Path("settings.ini").write_bytes(text if isinstance(text, bytes) else text.encode())
    return resolve_settings(explicit)


def test_arguments_beat_the_file_which_beats_the_preset():
    settings = read("[flowers_fastai]\npreset = quick\nviews = 7\nseed = 1", seed=2)
    assert (settings.trials, settings.views, settings.seed, settings.head_epochs) == (0, 7, 2, 20)


def test_the_projects_file_lists_every_setting_with_its_default():
    text = (ROOT / "settings.ini").read_text()
    assert text.endswith(render(Settings(), only={"data", "data_dir", "exports_dir"}))
    uncommented = re.sub(r"^#( \w+ =)", r"\1", text, flags=re.M)
    assert read(uncommented).model_fields_set >= {"seed", "backbone_lr", "cache_gb"}
    assert read(uncommented) == Settings()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff[flowers_fastai]\r\nhead_epochs = 3\r\nout = my run\r\n",
        '[Flowers_Fastai]\n  Head-Epochs: 3  # fewer\n  out = "my run" ; here\n',
        "[other]\nx = 1\n\n[flowers_fastai]\nhead_epochs=3\nseed =\nout = 'my run'",
    ],
)
def test_files_as_people_type_them(text):
    assert read(text) == Settings(head_epochs=3, out=Path("my run"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[flowers_fastai]\nhead_epoch = 3", 'Did you mean "head_epochs"'),
        ("[flowers_fastai]\nhead_lr = 0,01", 'head_lr cannot be "0,01"'),
        ("[flowers_fastai]\nhead_lr = nan", "head_lr cannot be"),
        ("[flowers_fastai]\npreset = quik", "'quick'"),
        ("[flowers_fastai]\nseed = 1\nseed = 2", "already exists"),
        ("[flowers_fastai]\ndata = photos #2", "in quotes"),
        ("[flowers]\nseed = 1", r"not \[flowers\]"),
        ("seed = 1", "line 1"),
        ("[flowers_fastai]".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_wrong_file_is_explained(text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


def test_another_tools_settings_file_is_passed_over():
    assert read("[DEFAULT]\nlib_name = x\nseed = 3") == Settings()


@given(
    st.fixed_dictionaries(
        {
            "preset": st.sampled_from(["default", "quick", "tutorial"]),
            "data": st.text("ab é#;%=\\/'", min_size=1),
            "head_lr": st.floats(1e-9, 10),
            "backbone_lr": st.none() | st.floats(1e-9, 1),
            "batch_size": st.none() | st.integers(2, 999),
            "balance": st.booleans(),
        }
    )
)
def test_written_settings_read_back_the_same(values):
    settings = make_settings(values)
    assert read(render(settings)) == settings


def test_changing_the_preset_keeps_the_users_own_values():
    changed = with_changes(make_settings({"preset": "quick", "seed": 5}), {"preset": "tutorial"})
    assert changed == make_settings({"preset": "tutorial", "seed": 5})


def test_the_class_itself_applies_its_preset():
    settings = Settings(preset="quick", finetune_epochs=3)
    assert (settings.trials, settings.finetune_epochs, settings.unfreeze_from) == (0, 3, "layer4")

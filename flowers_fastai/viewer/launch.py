"""`flowers view` and `flowers label`."""

import shlex
from pathlib import Path

from ..datasets.answers import AnswerTable
from ..datasets.sources import photos_to_label
from ..settings.fields import Settings
from ..support.errors import UsageError
from ..support.terminal import say
from ..support.wording import counted


def launch(model: Path | None, host: str, port: int | None) -> None:
    """Serves the viewer until it is stopped."""
    if model and not model.exists():
        raise UsageError(f'There is no run folder or model file "{model}".')
    _serve("app.py", [str(model)] if model else [], host, port)


def launch_labelling(folder: str, labels: Path, settings: Settings, host: str, port: int | None) -> None:
    """Serves the labelling page until it is stopped. A wrong folder or table is refused before that."""
    photos = photos_to_label(folder, settings)
    answers = AnswerTable(labels, photos).read()
    done = sum(answer.labels is not None for answer in answers.values())
    say(f"{folder}: {counted(len(photos), 'photo')}. Answers are saved at once in {labels}, which has {done:,}.")
    say(f"When you have enough, stop with Ctrl-C. Next: flowers train {shlex.quote(str(labels))}")
    _serve("label_app.py", [folder, str(labels), settings.model_dump_json(exclude_unset=True)], host, port)


def _serve(script: str, arguments: list[str], host: str, port: int | None) -> None:
    from streamlit.web.cli import main

    options = [f"--server.address={host}", *([f"--server.port={port}"] if port else [])]
    # Given an address to show, Streamlit does not ask an outside server for the public one.
    options.append(f"--browser.serverAddress={'localhost' if host in ('0.0.0.0', '::') else host}")
    main(["run", str(Path(__file__).with_name(script)), *options, "--", *arguments])

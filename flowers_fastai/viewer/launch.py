"""`flowers view`."""

from pathlib import Path

from ..support.errors import UsageError


def launch(model: Path | None, host: str, port: int | None) -> None:
    """Runs Streamlit until it is stopped."""
    from streamlit.web.cli import main

    if model and not model.exists():
        raise UsageError(f'There is no run folder or model file "{model}".')
    options = [f"--server.address={host}", *([f"--server.port={port}"] if port else [])]
    # Given an address to show, Streamlit does not ask an outside server for the public one.
    options.append(f"--browser.serverAddress={'localhost' if host in ('0.0.0.0', '::') else host}")
    main(["run", str(Path(__file__).with_name("app.py")), *options, "--", *([str(model)] if model else [])])

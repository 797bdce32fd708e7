"""Executes the course in place, each notebook in a fresh kernel, and strips what must not be committed."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient


def execute(path: Path, folder: Path) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=None, record_timing=False, resources={"metadata": {"path": folder}}).execute()
    for cell in notebook.cells:
        if "photos" in cell.metadata.get("tags", ()):  # The photos are not ours to pass on.
            cell.outputs = []
        elif cell.cell_type == "code":  # Warnings name local paths.
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return notebook


if __name__ == "__main__":
    for file in sorted(Path(__file__).parent.glob("*.ipynb")):
        print(file.name, flush=True)
        nbformat.write(execute(file, file.parent), file)

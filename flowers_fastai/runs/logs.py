"""Each stage's epochs on disk, as CSV and as TensorBoard events."""

import io
from collections.abc import Sequence
from contextlib import suppress

from ..support.errors import FlowersError, UsageError
from ..support.files import write_file
from .folder import RunFolder
from .records import STAGES, Epoch
from .tables import epochs_from_csv, epochs_to_csv


def write_log(folder: RunFolder, stage: str, epochs: Sequence[Epoch]) -> None:
    """A log that cannot be written, as when a spreadsheet has it open, is left for the next epoch to catch up on."""
    with suppress(OSError, UsageError):
        folder.manifest.claim(table := folder.log(stage))
        write_file(table, epochs_to_csv(epochs), patient=False)
    with suppress(OSError, UsageError):
        folder.manifest.claim(events := folder.events(stage))
        content, written = _to_events(epochs, folder.metrics.began), events.read_bytes() if events.exists() else None
        if written is not None and content.startswith(written):
            with events.open("ab") as file:  # TensorBoard keeps the file open, and would not see a new one.
                file.write(content[len(written) :])
        else:
            write_file(events, content, patient=False)


def read_logs(folder: RunFolder) -> tuple[dict[str, list[Epoch]], list[str]]:
    """The epochs of each stage that has begun, and a sentence for each log that cannot be read."""
    logs, problems = {}, []
    for stage in STAGES:
        try:
            if epochs := read_log(folder, stage):
                logs[stage] = epochs
        except FlowersError as error:
            problems.append(str(error))
    return logs, problems


def read_log(folder: RunFolder, stage: str) -> list[Epoch]:
    """A finished stage's record has its epochs too, so that losing the log loses nothing."""
    if (record := folder.metrics.stages.get(stage)) and record.history:
        return record.history
    try:
        return epochs_from_csv(folder.log(stage).read_bytes())
    except FileNotFoundError:
        return []
    except OSError, ValueError:
        raise FlowersError(f'"{folder.log(stage)}" is damaged or in use, so its curves are not shown.') from None


def _to_events(epochs: Sequence[Epoch], began: float) -> bytes:
    """The same epochs always give the same bytes. TensorBoard's EventFileWriter would put the host in the name."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    writer, clock = RecordWriter(content := io.BytesIO()), began
    writer.write(Event(wall_time=clock, file_version="brain.Event:2").SerializeToString())
    for epoch in epochs:
        clock += epoch.seconds
        scalars = {tag: value for tag, value in epoch._asdict().items() if tag != "epoch" and value is not None}
        summary = Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()])
        writer.write(Event(wall_time=clock, step=epoch.epoch, summary=summary).SerializeToString())
    return content.getvalue()

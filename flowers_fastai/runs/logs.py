"""A stage's epochs as CSV and as TensorBoard events."""

import csv
import io
import time
from collections.abc import Iterable, Sequence

from .records import Epoch


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([header, *rows])
    return text.getvalue()


def epochs_from_csv(text: str) -> list[Epoch]:
    return [Epoch(int(number), *map(float, values)) for number, *values in list(csv.reader(text.splitlines()))[1:]]


def to_events(epochs: Sequence[Epoch]) -> bytes:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    content = io.BytesIO()
    writer = RecordWriter(content)
    writer.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
    for epoch in epochs:
        values = [
            Summary.Value(tag=tag, simple_value=value) for tag, value in epoch._asdict().items() if tag != "epoch"
        ]
        writer.write(Event(wall_time=time.time(), step=epoch.epoch, summary=Summary(value=values)).SerializeToString())
    return content.getvalue()

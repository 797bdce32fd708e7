import numpy as np
import pytest
import torch

from flowers_fastai.hardware.devices import CPU
from flowers_fastai.hardware.streams import map_in_streams, share_among_streams


@pytest.fixture(autouse=True)
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


def test_each_stream_has_half_of_the_threads_and_the_caller_keeps_them_all():
    results = list(map_in_streams(lambda number: (number, torch.get_num_threads()), range(9), CPU))
    assert results == [(number, 2) for number in range(9)] and torch.get_num_threads() == 4


@pytest.mark.parametrize(
    ("rows", "device", "sizes", "threads"),
    [(3, CPU, [2, 2, 1], 2), (1, CPU, [1], 4), (3, torch.device("cuda"), [3, 3, 3], 4)],
)
def test_a_batch_is_parted_only_where_streams_run_side_by_side(rows, device, sizes, threads):
    def describe(part):
        return np.array([(row, len(part), torch.get_num_threads()) for row in part])

    seen = share_among_streams(describe, np.arange(rows), device)
    assert seen.tolist() == [[row, size, threads] for row, size in enumerate(sizes)]

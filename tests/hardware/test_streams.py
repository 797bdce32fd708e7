import torch

from flowers_fastai.hardware.devices import CPU
from flowers_fastai.hardware.streams import map_in_streams


def test_each_stream_has_half_of_the_threads_and_the_caller_keeps_them_all():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        results = list(map_in_streams(lambda number: (number, torch.get_num_threads()), range(9), CPU))
        assert results == [(number, 2) for number in range(9)] and torch.get_num_threads() == 4
    finally:
        torch.set_num_threads(before)

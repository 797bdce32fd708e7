"""A saved Learner holds local functions as bytecode, which only the Python that saved them can run."""

import base64
import io
import pickle
import zipfile

import cloudpickle
import pytest

from flowers_fastai import FlowersError
from flowers_fastai.training.pickling import portable

# What cloudpickle made of `adding(1)` in Python 3.11.
ADDING_ONE_IN_3_11 = base64.b64decode(
    "gASVHQIAAAAAAACMF2Nsb3VkcGlja2xlLmNsb3VkcGlja2xllIwOX21ha2VfZnVuY3Rpb26Uk5QoaACMDV9idWlsdGluX3R5cGWUk5SMCENvZGVU"
    "eXBllIWUUpQoSwFLAEsASwFLAksTQw6VAZcAfACJAXoAAABTAJROhZQpjAV2YWx1ZZSFlIwOPGR5bmFtaWMtY29kZT6UjAg8bGFtYmRhPpSMFm1h"
    "a2UuPGxvY2Fscz4uPGxhbWJkYT6USwRDC/iAAJgVoBSZHIAAlEMAlIwEc3RlcJSFlCl0lFKUfZQojAtfX3BhY2thZ2VfX5ROjAhfX25hbWVfX5SM"
    "CF9fbWFpbl9flHVOTmgAjBBfbWFrZV9lbXB0eV9jZWxslJOUKVKUhZR0lFKUaACMEl9mdW5jdGlvbl9zZXRzdGF0ZZSTlGgefZR9lChoF4wIPGxh"
    "bWJkYT6UjAxfX3F1YWxuYW1lX1+UjBZtYWtlLjxsb2NhbHM+LjxsYW1iZGE+lIwPX19hbm5vdGF0aW9uc19flH2UjA5fX2t3ZGVmYXVsdHNfX5RO"
    "jAxfX2RlZmF1bHRzX1+UTowKX19tb2R1bGVfX5RoGIwHX19kb2NfX5ROjAtfX2Nsb3N1cmVfX5RoAIwKX21ha2VfY2VsbJSTlEsBhZRSlIWUjBdf"
    "Y2xvdWRwaWNrbGVfc3VibW9kdWxlc5RdlIwLX19nbG9iYWxzX1+UfZR1hpSGUjAu"
)


def adding(step):
    return lambda value: value + step


def reopened(pickled):
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        archive.writestr("learner/data.pkl", pickled)
    with zipfile.ZipFile(io.BytesIO(portable(saved.getvalue()))) as archive:
        return pickle.loads(archive.read("learner/data.pkl"))


@pytest.mark.parametrize("protocol", [2, 4])
def test_functions_of_this_python_run(protocol):
    def counting(stop):
        yield from map(adding(stop), range(stop))

    add_one, count = reopened(cloudpickle.dumps((adding(1), counting), protocol))
    assert add_one(2) == 3 and list(count(2)) == [2, 3]


def test_a_function_of_another_python_opens_and_fails_clearly_when_called():
    function = reopened(ADDING_ONE_IN_3_11)
    with pytest.raises(FlowersError, match="another release of Python"):
        function(2)

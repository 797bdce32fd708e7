"""The one interface to a trained model, whatever form it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from ..photos.decoding import PhotoSource, Pixels
from ..support.errors import PhotoError, UsageError, did_you_mean
from ..support.parallel import THREADS, batched, thread_map
from ..tasks.calibration import Floats
from .heatmap import Heatmap, occlusion_map

S = TypeVar("S", bound=PhotoSource)
R = TypeVar("R")
_MANY = 64


@dataclass(frozen=True)
class Prediction:
    """The likeliest labels, best first. `unknown` says that the photo is probably none of the classes."""

    labels: list[str]
    probabilities: list[float]
    unknown: bool

    @property
    def label(self) -> str:
        return self.labels[0]

    def __iter__(self) -> Iterator[tuple[str, float]]:
        return zip(self.labels, self.probabilities, strict=True)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rank: int) -> tuple[str, float]:
        return self.labels[rank], self.probabilities[rank]

    def __str__(self) -> str:
        ranking = ", ".join(f"{label} {probability:.1%}" for label, probability in self)
        return f"unknown (nearest: {ranking})" if self.unknown else ranking


class Classifier(ABC):
    """Safe to call from several threads."""

    classes: list[str]
    doubt: float = 0.0
    batch_size: int = 8

    @abstractmethod
    def prepare(self, photo: PhotoSource) -> Pixels:
        """One photo, in a shape that can be stacked with others."""

    @abstractmethod
    def score(self, batch: Pixels) -> tuple[Floats, NDArray[np.bool_]]:
        """The probabilities of prepared photos, and which of them are unknown."""

    @abstractmethod
    def features(self, batch: Pixels) -> Floats:
        """What the head sees of prepared photos."""

    def for_many(self) -> "Classifier":
        """The same model, set up to be called from a thread on each core."""
        return self

    @overload
    def predict(self, photos: PhotoSource, top: int = 3) -> Prediction: ...
    @overload
    def predict(self, photos: list[S] | tuple[S, ...], top: int = 3) -> list[Prediction]: ...
    def predict(self, photos: Any, top: int = 3) -> Prediction | list[Prediction]:
        """The answer for a path, bytes, a PIL image or an array; or a list of answers for a list of them."""
        if isinstance(photos, list | tuple):
            return [_or_raise(photo, answer) for photo, answer in self.stream(photos, top)]
        prepared = _or_raise(*self._try_prepare(photos))
        return self._answers(prepared[None], top)[0]

    def stream(self, photos: Iterable[S], top: int = 3) -> Iterator[tuple[S, Prediction | PhotoError]]:
        """Each photo with its answer or its error, in order and in flat memory."""
        return self._map(lambda model, batch: model._answers(batch, top), photos)

    def embed(self, photos: Iterable[S]) -> Iterator[tuple[S, Floats | PhotoError]]:
        """Each photo with its feature vector or its error."""
        return self._map(lambda model, batch: model.features(batch), photos)

    def heatmap(self, photo: PhotoSource, label: str | None = None) -> Heatmap:
        """Where in the photo the evidence for `label` is; by default, for the top answer."""
        if label is not None and label not in self.classes:
            raise UsageError(f'The model has no class "{label}".{did_you_mean(label, self.classes)}')

        def evidence(photos: Iterable[PhotoSource]) -> Floats:
            batches = batched(map(self.prepare, photos), self.batch_size)
            probabilities = np.concatenate([self.score(np.stack(batch))[0] for batch in batches]).astype(np.float64)
            return np.maximum(probabilities - self.doubt / len(self.classes), 1e-12)

        return occlusion_map(photo, evidence, self.classes, label)

    def _map(
        self, run: Callable[["Classifier", Pixels], Iterable[R]], photos: Iterable[S]
    ) -> Iterator[tuple[S, R | PhotoError]]:
        remaining = iter(photos)
        first = list(islice(remaining, _MANY))
        model = self.for_many() if len(first) == _MANY else self

        def run_batch(batch: list[S]) -> list[tuple[S, R | PhotoError]]:
            prepared = [self._try_prepare(photo) for photo in batch]
            good = [pixels for _, pixels in prepared if not isinstance(pixels, PhotoError)]
            results = iter(run(model, np.stack(good)) if good else ())
            return [(photo, pixels if isinstance(pixels, PhotoError) else next(results)) for photo, pixels in prepared]

        # While some threads are in the model, others decode.
        return chain.from_iterable(
            thread_map(run_batch, batched(chain(first, remaining), self.batch_size), ahead=4 * THREADS)
        )

    def _try_prepare(self, photo: S) -> tuple[S, Pixels | PhotoError]:
        try:
            return photo, self.prepare(photo)
        except PhotoError as error:
            return photo, error

    def _answers(self, batch: Pixels, top: int) -> list[Prediction]:
        if top < 1:
            raise UsageError(f"top must be at least 1, not {top}.")
        probabilities, unknown = self.score(batch)
        ranks = np.argsort(-probabilities, axis=1, kind="stable")[:, :top]
        return [
            Prediction([self.classes[i] for i in best], row[best].tolist(), bool(flag))
            for row, best, flag in zip(probabilities, ranks, unknown, strict=True)
        ]


def _or_raise(photo: object, result: R | PhotoError) -> R:
    if isinstance(result, PhotoError):
        raise result.about(photo)
    return result

"""The one interface to a trained model, whatever form it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain, islice
from typing import Any, NamedTuple, overload

import numpy as np

from ..photos.decoding import PhotoSource, Pixels, is_one_photo
from ..support.errors import PhotoError, UsageError, did_you_mean
from ..support.parallel import THREADS, thread_map
from ..tasks.arrays import Flags, Floats
from ..tasks.reliability import answer_confidence
from ..tasks.task import Task
from .heatmap import Heatmap, occlusion_map

_MANY = 64


@dataclass(frozen=True)
class Prediction:
    """The likeliest labels, best first; where a photo may have several, all that pass their thresholds.

    `unknown` says that the photo is probably none of the classes.
    """

    labels: list[str]
    probabilities: list[float]
    unknown: bool

    @property
    def label(self) -> str:
        """The best label. It is empty only where several may apply, and none does."""
        return self.labels[0] if self.labels else ""

    def __iter__(self) -> Iterator[tuple[str, float]]:
        return zip(self.labels, self.probabilities, strict=True)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rank: int) -> tuple[str, float]:
        return self.labels[rank], self.probabilities[rank]

    def __str__(self) -> str:
        ranking = ", ".join(f"{label} {probability:.1%}" for label, probability in self) or "no label applies"
        return f"unknown (nearest: {ranking})" if self.unknown else ranking


class Scored(NamedTuple):
    """A model's output for one photo, with a probability for every class."""

    probabilities: Floats
    unknown: bool


class Classifier(ABC):
    """Safe to call from several threads."""

    task: Task
    thresholds: Sequence[float] = (0.5,)
    smoothing: float = 0.0
    """The share of each probability that calibration spreads evenly."""
    batch_size: int = 8

    @property
    def classes(self) -> list[str]:
        return list(self.task.classes)

    @abstractmethod
    def prepare(self, photo: PhotoSource) -> Pixels:
        """One photo, in a shape that can be stacked with others."""

    @abstractmethod
    def score(self, batch: Pixels) -> tuple[Floats, Flags]:
        """The probabilities of prepared photos, and which of them are unknown."""

    @abstractmethod
    def features(self, batch: Pixels) -> Floats:
        """What the head sees of prepared photos."""

    def for_many(self) -> Classifier:
        """The same model, set up to be called from a thread on each core."""
        return self

    @overload
    def predict(self, photos: PhotoSource, top: int | None = None) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, photos: Iterable[PhotoSource], top: int | None = None) -> list[Prediction]: ...
    def predict(self, photos: Any, top: int | None = None) -> Prediction | list[Prediction]:
        """The answer for a path, bytes, an open file, a PIL image or an array; or a list of answers for many of them.

        `top` is the most labels to give: by default three, or with several labels a photo all that apply.
        """
        if isinstance(photos, Iterable) and not is_one_photo(photos):
            return [_or_raise(photo, answer) for photo, answer in self.stream(photos, top)]
        prepared = _or_raise(*self._try_prepare(photos))
        return self.answer(self._scored(prepared[None])[0], top)

    def stream[S: PhotoSource](
        self, photos: Iterable[S], top: int | None = None
    ) -> Iterator[tuple[S, Prediction | PhotoError]]:
        """Each photo with its answer or its error, in order and in flat memory."""
        return self._map(lambda model, batch: [self.answer(scored, top) for scored in model._scored(batch)], photos)

    def stream_scores[S: PhotoSource](self, photos: Iterable[S]) -> Iterator[tuple[S, Scored | PhotoError]]:
        """As `stream`, with every class's probability."""
        return self._map(lambda model, batch: model._scored(batch), photos)

    def answer(self, scored: Scored, top: int | None = None) -> Prediction:
        if top is not None and top < 1:
            raise UsageError(f"top must be at least 1, not {top}.")
        best = self.task.rank(scored.probabilities, self.thresholds, top)
        return Prediction([self.task.classes[i] for i in best], scored.probabilities[best].tolist(), scored.unknown)

    def labels(self, scored: Scored) -> tuple[str, ...]:
        """The answer without its runners-up: one label, or all that apply."""
        return self.task.names(self.task.decide(scored.probabilities[None], self.thresholds)[0])

    def confidence(self, scored: Scored) -> float:
        """What `--min-confidence` is compared with."""
        stated = scored.probabilities[None]
        return float(answer_confidence(self.task, stated, self.task.decide(stated, self.thresholds))[0])

    def embed[S: PhotoSource](self, photos: Iterable[S]) -> Iterator[tuple[S, Floats | PhotoError]]:
        """Each photo with its feature vector or its error."""
        return self._map(lambda model, batch: model.features(batch), photos)

    def heatmap(self, photo: PhotoSource, label: str | None = None) -> Heatmap:
        """Where in the photo the evidence for `label` is; by default, for the top answer."""
        if label is not None and label not in self.classes:
            raise UsageError(f'The model has no class "{label}".{did_you_mean(label, self.classes)}')

        def evidence(photos: Iterable[PhotoSource]) -> tuple[str, Floats]:
            batches = batched(map(self.prepare, photos), self.batch_size)
            stated = np.concatenate([self.score(np.stack(batch))[0] for batch in batches]).astype(np.float64)
            name = label or self.answer(Scored(stated[0, :], False)).label or self.classes[stated[0].argmax()]
            sharp = np.maximum((stated - self.smoothing / self.task.outcomes) / (1 - self.smoothing), 1e-12)
            return name, self.task.log_odds(sharp, self.classes.index(name))

        return occlusion_map(photo, evidence)

    def _map[S: PhotoSource, R](
        self, run: Callable[[Classifier, Pixels], Iterable[R]], photos: Iterable[S]
    ) -> Iterator[tuple[S, R | PhotoError]]:
        remaining = iter(photos)
        first = list(islice(remaining, _MANY))
        model = self.for_many() if len(first) == _MANY else self

        def run_batch(batch: tuple[S, ...]) -> list[tuple[S, R | PhotoError]]:
            prepared = [self._try_prepare(photo) for photo in batch]
            good = [pixels for _, pixels in prepared if not isinstance(pixels, PhotoError)]
            results = iter(run(model, np.stack(good)) if good else ())
            return [(photo, pixels if isinstance(pixels, PhotoError) else next(results)) for photo, pixels in prepared]

        # While some threads are in the model, others decode.
        return chain.from_iterable(
            thread_map(run_batch, batched(chain(first, remaining), self.batch_size), ahead=4 * THREADS)
        )

    def _try_prepare[S: PhotoSource](self, photo: S) -> tuple[S, Pixels | PhotoError]:
        try:
            return photo, self.prepare(photo)
        except PhotoError as error:
            return photo, error

    def _scored(self, batch: Pixels) -> list[Scored]:
        return [Scored(row, bool(flag)) for row, flag in zip(*self.score(batch), strict=True)]


def _or_raise[R](photo: object, result: R | PhotoError) -> R:
    if isinstance(result, PhotoError):
        raise result.about(photo)
    return result

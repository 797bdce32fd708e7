"""An Optuna study that any number of workers share, and that survives their death."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import RDBStorage, RetryHeartbeatStaleTrialCallback
from optuna.trial import FrozenTrial, TrialState

from ..runs.records import SearchRecord, TrialRecord
from ..support.errors import FlowersError, OutOfMemory, PhotoError, UsageError, is_out_of_memory
from ..support.seeds import derive_seed
from ..tasks.measures import Metric
from .storage import STORAGE_ERRORS, StudyStorage

HEARTBEAT_SECONDS = 5
GRACE_SECONDS = 30
_RANDOM_TRIALS = 5
Objective = Callable[[optuna.Trial], float]


class SeededSampler(optuna.samplers.BaseSampler):
    """TPE seeded by the trial's number: a resumed search draws the same, and two workers never do."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def _tpe(self, *place: object) -> optuna.samplers.TPESampler:
        return optuna.samplers.TPESampler(seed=derive_seed(self._seed, *place), n_startup_trials=_RANDOM_TRIALS)

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> Any:
        return self._tpe().infer_relative_search_space(study, trial)

    def sample_relative(self, study: optuna.Study, trial: FrozenTrial, search_space: Any) -> Any:
        return self._tpe(trial.number).sample_relative(study, trial, search_space)

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: Any
    ) -> Any:
        return self._tpe(trial.number, param_name).sample_independent(study, trial, param_name, param_distribution)


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
            warnings.filterwarnings("ignore", "Heartbeat of storage")  # It assumes that only `optimize` records one.
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


class SharedStudy:
    """`storage` is a SQLite file or a PostgreSQL URL. All who join must bring the same `identity`."""

    def __init__(self, storage: Path | str, name: str, identity: dict[str, Any], seed: int) -> None:
        self._place = StudyStorage(storage)
        with _quiet_optuna():
            theirs = self._place.patiently(lambda: self._join(name, identity, seed))
        if other := [key for key in identity if theirs.get(key) != identity[key]]:
            raise UsageError(
                f'The study "{name}" was begun with other {", ".join(other)}, so this worker cannot join it.'
            )

    def _join(self, name: str, identity: dict[str, Any], seed: int) -> Any:
        """Returns the identity of the worker that began the study."""
        with self._place.exclusive():
            self._storage = RDBStorage(
                self._place.url.render_as_string(hide_password=False),
                heartbeat_interval=HEARTBEAT_SECONDS,
                grace_period=GRACE_SECONDS,
                heartbeat_stale_trial_callback=RetryHeartbeatStaleTrialCallback(max_retry=3),
            )
            self.study = optuna.create_study(
                storage=self._storage,
                study_name=name,
                direction="maximize",
                load_if_exists=True,
                sampler=SeededSampler(seed),
                pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=2),
            )
            self._id = self._storage.get_study_id_from_name(name)
            if "identity" not in self.study.user_attrs:
                self.study.set_user_attr("identity", identity)
        return self.study.user_attrs["identity"]

    def work(self, objective: Objective, trials: int, worker: str, metric: Metric | None) -> SearchRecord:
        """Runs trials until the study has `trials`, whoever ran them. `metric` says what the objective returns."""

        def run_all() -> SearchRecord:
            while trial := self._next(trials, worker):
                with self._heartbeat(trial):
                    value, state = _attempt(objective, trial)
                with suppress(ValueError, optuna.exceptions.UpdateFinishedTrialError):  # Given up for dead, and redone.
                    self.study.tell(trial, value, state)
            return _summarise(self.study, metric)

        try:
            with _quiet_optuna():
                return self._place.patiently(run_all)
        finally:
            self._storage.engine.dispose()  # Windows cannot move or delete an open file.

    def _id_of(self, number: int) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._id, number)

    def _next(self, trials: int, worker: str) -> optuna.Trial | None:
        while True:
            with self._place.exclusive():
                # A trial gets its worker under this lock, so one without has lost it.
                for trial in self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
                    if trial.user_attrs.get("worker", worker) == worker:
                        return self._claim(optuna.Trial(self.study, self._id_of(trial.number)), worker)
                optuna.storages.fail_stale_trials(self.study)
                states = [trial.state for trial in counted_trials(self.study)]
                if TrialState.WAITING in states or len(states) < trials:
                    return self._claim(self.study.ask(), worker)
            if TrialState.RUNNING not in states:
                return None
            time.sleep(1)  # If that trial's worker dies, someone must be left to run it again.

    def _claim(self, trial: optuna.Trial, worker: str) -> optuna.Trial:
        self._storage.record_heartbeat(self._id_of(trial.number))
        trial.set_user_attr("worker", worker)
        return trial

    @contextmanager
    def _heartbeat(self, trial: optuna.Trial) -> Iterator[None]:
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(HEARTBEAT_SECONDS):
                with suppress(Exception):  # A missed beat is made up by the next.
                    self._storage.record_heartbeat(self._id_of(trial.number))

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            ended.set()


def _attempt(objective: Objective, trial: optuna.Trial) -> tuple[float | None, TrialState]:
    try:
        value = float(objective(trial))
    except optuna.TrialPruned:
        return None, TrialState.PRUNED
    except (OSError, PhotoError, *STORAGE_ERRORS):
        raise  # Not this trial's fault: it stays open, and the same command goes on with it.
    except Exception as error:
        if is_out_of_memory(error):  # Nor is this, and the next trial would fare no better.
            raise OutOfMemory from error
        trial.set_user_attr("error", f"{type(error).__name__}: {error}")
        return None, TrialState.FAIL
    if not math.isfinite(value):
        trial.set_user_attr("error", "the training diverged")
        return None, TrialState.FAIL
    return value, TrialState.COMPLETE


def counted_trials(study: optuna.Study) -> list[FrozenTrial]:
    """All but those that were run again after their worker died."""
    trials = study.get_trials(deepcopy=False)
    with _quiet_optuna():
        redone = {number for trial in trials for number in RetryHeartbeatStaleTrialCallback.retry_history(trial)}
    return [trial for trial in trials if trial.number not in redone]


def _summarise(study: optuna.Study, metric: Metric | None) -> SearchRecord:
    trials = counted_trials(study)
    if not any(trial.state == TrialState.COMPLETE for trial in trials):
        causes = [trial.user_attrs["error"] for trial in trials if "error" in trial.user_attrs]
        raise NoTrialCompleted(causes[0] if causes else "")
    importance: dict[str, float] = {}
    with (
        suppress(ValueError, RuntimeError),
        warnings.catch_warnings(action="ignore"),
    ):  # It takes a few distinct results.
        importance = optuna.importance.get_param_importances(study)
    return SearchRecord(
        metric=metric,
        best_params=study.best_params,
        best_value=study.best_value,
        importance={name: share for name, share in importance.items() if math.isfinite(share)},
        trials=[
            TrialRecord(number=t.number, state=t.state.name.lower(), value=t.value, params=t.params) for t in trials
        ],
        seconds=sum(trial.duration.total_seconds() for trial in trials if trial.duration),
    )


class NoTrialCompleted(FlowersError):
    """Every trial failed or was pruned. `cause` is the first one's error."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"No trial of the search completed. {cause}".strip())
        self.cause = cause

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import optuna
import psycopg
import pytest
from helpers import HEAD_ONLY, TINY, free_port, start, wait_for
from optuna.trial import TrialState

from flowers_fastai import FlowersError, PruneTrial, image_dls, search, train_all, transfer_learner
from flowers_fastai.runs.folder import RunFolder
from flowers_fastai.searching.studies import counted_trials
from flowers_fastai.workflow import by_hand

PASSWORD = "sesame-4711"


@pytest.fixture(scope="module")
def tiny(photos):
    return image_dls(photos, **TINY)


def test_the_search_is_seeded_stored_and_continued(tiny):
    first = search(tiny, 2, run="run", trial_epochs=1)
    assert set(first.best_params) == {"lr_fc", "lr_backbone", "dropout", "unfreeze_from"}
    longer, again = search(tiny, 3, run="run", trial_epochs=1), search(tiny, 3, trial_epochs=1)
    assert longer.study_name == first.study_name and len(RunFolder("run").metrics.search.trials) == 3
    assert [(t.params, t.value) for t in longer.trials] == [(t.params, t.value) for t in again.trials]
    assert search(tiny, 1, trial_epochs=1, seed=1).trials[0].params != first.trials[0].params


def test_a_failed_or_diverged_trial_fails_alone(tiny):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        return [x, float("nan"), x][trial.number % 3] / (trial.number != 3)

    states = [trial.state.name for trial in search(tiny, 6, objective=objective).trials]
    assert states == ["COMPLETE", "FAIL", "COMPLETE", "FAIL", "FAIL", "COMPLETE"]
    with pytest.raises(FlowersError, match="ZeroDivisionError"):
        search(tiny, 2, objective=lambda trial: 1 / 0)


def test_hopeless_trials_are_pruned_by_accuracy(dls):
    def objective(trial):
        learn = transfer_learner(dls, views=1)
        learn.fit(4, 1e-9 if trial.number == 3 else 1e-2, cbs=PruneTrial(trial))
        return learn.history[-1].valid_accuracy

    trials = search(dls, 5, objective=objective).trials
    assert [trial.state.name for trial in trials[:4]] == ["COMPLETE"] * 3 + ["PRUNED"]
    assert len(trials[3].intermediate_values) == 2


@pytest.fixture
def postgres():
    """A real server on loopback. It refuses to run as root."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb and not os.environ.get("CI"):
        pytest.skip("PostgreSQL is not installed")
    port, user = free_port(), "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            subprocess.run([Path(initdb).with_name(program), "-D", "db", *arguments], user=user, cwd=folder, check=True)

        call("initdb", "-U", "flowers", "--auth=scram-sha-256", "--pwfile=password", "--no-sync")
        call("pg_ctl", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k {folder}", "-w", "start")
        yield f"postgresql://flowers:{PASSWORD}@127.0.0.1:{port}/postgres"
        call("pg_ctl", "-m", "immediate", "stop")


def kill_in_a_trial(worker, postgres, owner):
    """The trial's number. It watches in plain SQL: opening Optuna's storage would race the worker to create tables."""
    under_way = """
        select number from trials join trial_user_attributes using (trial_id)
        where state = 'RUNNING' and key = 'worker' and value_json != %s
        and (select count(*) from trial_intermediate_values v where v.trial_id = trials.trial_id) = 1
    """

    def caught():
        assert worker.poll() is None, Path("log").read_text()
        worker.send_signal(signal.SIGSTOP)  # So that the trial cannot end between the look and the kill.
        with suppress(psycopg.errors.UndefinedTable):
            if row := database.execute(under_way, [json.dumps(owner)]).fetchone():
                return row
        worker.send_signal(signal.SIGCONT)
        return None

    with psycopg.connect(postgres, autocommit=True) as database:
        try:
            return wait_for(caught)[0]
        finally:
            worker.kill()


def test_three_workers_share_a_study_and_one_is_killed(postgres, photos, flowers):
    schedule = {**TINY, **HEAD_ONLY, "trials": 8, "trial_epochs": 6, "retrain_epochs": 1}
    arguments = [f"--{name.replace('_', '-')}={value}" for name, value in schedule.items()]
    log = Path("log").open("w")  # noqa: SIM115
    owner = start("train", photos, "--out", "run", "--storage", postgres, *arguments, stderr=log)
    wait_for(lambda: Path("run/metrics.json").exists() and RunFolder("run").metrics.stages)
    owner.kill()
    victim = start("search", "run", "--storage", postgres, stderr=log)
    lost = kill_in_a_trial(victim, postgres, owner=RunFolder("run").metrics.id)
    others = [start("search", "run", "--storage", postgres, stderr=log) for _ in range(2)]
    assert [worker.wait() for worker in others] == [0, 0], Path("log").read_text()

    study = optuna.load_study(study_name=None, storage=postgres.replace("postgresql", "postgresql+psycopg"))
    trials = counted_trials(study)
    assert len(trials) == len({str(t.params) for t in trials}) == 8
    assert {t.state for t in trials} <= {TrialState.COMPLETE, TrialState.PRUNED}
    assert study.trials[lost].params in [t.params for t in trials if t.number != lost]
    assert len({t.user_attrs["worker"] for t in trials}) >= 2

    run = train_all(photos, out="run", storage=postgres, **schedule)
    assert len(run.metrics["search"]["trials"]) == 8 and "best_optuna" in run.metrics["stages"]

    settings = shutil.copytree("run", Path("other")) / "settings.ini"
    settings.write_text(settings.read_text().replace("trial_epochs = 6", "trial_epochs = 1"))
    assert "other trial_epochs" in flowers("search", "other", "--storage", postgres).err
    refused = flowers("search", "run", "--storage", postgres.replace(PASSWORD, f"{PASSWORD}x"))
    assert refused.status == 1 and "authentication failed" in refused.err and PASSWORD not in refused.err
    assert not [path for path in Path().rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]


NOTEBOOK = """
RANGES = {ranges}
class Shape:
    power = {power}
def helper(x, offset={offset}):
    return -((x - {best}) ** Shape.power) + offset
def objective(trial):
    assert dls.vocab
    return helper(trial.suggest_float("x", *RANGES[0]))
"""


def test_a_study_is_continued_only_by_the_same_objective(tiny):
    def study(**changes):
        cells = {"__name__": "__main__", "dls": tiny}
        exec(NOTEBOOK.format(**{"ranges": ((0, 1),), "power": 2, "offset": 0, "best": 0.5} | changes), cells)
        return search(tiny, 1, objective=cells["objective"], run="run").study_name

    first = study()
    transfer_learner(tiny).fit(1)
    assert study() == first
    assert len({first, study(ranges=((0, 2),)), study(power=4), study(offset=1), study(best=0.7)}) == 5


def test_a_search_by_hand_trains_as_the_learner_that_it_tunes(tiny, monkeypatch):
    monkeypatch.setattr(by_hand, "run_trial", lambda trial, learn, *_: learn.loss_func.label_smoothing)
    assert search(tiny, 1).best_value == transfer_learner(tiny).loss_func.label_smoothing == 0.1

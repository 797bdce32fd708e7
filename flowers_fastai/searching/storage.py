"""Where a study is kept: in SQLite or PostgreSQL. No message repeats a URL, which may hold a password."""

import importlib.util
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import optuna
import sqlalchemy
from filelock import FileLock

from ..support.errors import FlowersError, UsageError
from ..support.terminal import say

STORAGE_ERRORS = (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError)
_ADVISORY_LOCK = 0x666C6F77
BUSY_SECONDS = 30
"""How long SQLite itself waits. It does not hear Ctrl-C meanwhile."""
_PATIENCE_SECONDS = 3600


class StudyStorage:
    """A SQLite file, or a PostgreSQL URL."""

    def __init__(self, storage: Path | str) -> None:
        self._file = storage if isinstance(storage, Path) else None
        self.url = (
            sqlalchemy.URL.create("sqlite", database=str(storage.absolute()), query={"timeout": str(BUSY_SECONDS)})
            if isinstance(storage, Path)
            else _postgres_url(storage)
        )

    def check(self) -> None:
        """Raises if the storage cannot be reached."""

        def connect() -> None:
            with self.exclusive():
                pass

        self.patiently(connect)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Optuna has no way to count the trials and add one in a single step."""
        if self._file:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self._file}.lock"):
                yield
        else:
            with sqlalchemy.create_engine(self.url, poolclass=sqlalchemy.NullPool).begin() as connection:
                connection.execute(sqlalchemy.select(sqlalchemy.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
                yield

    def patiently[T](self, work: Callable[[], T]) -> T:
        """Does `work`, again and again while another program holds the file. Other failures get a plain message."""
        place, give_up = self._file or f"{self.url.host}/{self.url.database}", 0.0
        while True:
            began = time.monotonic()
            try:
                return work()
            except STORAGE_ERRORS as error:
                cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", None) or error
                is_held, now = "database is locked" in str(cause), time.monotonic()
                if is_held and (not give_up or now - began > _PATIENCE_SECONDS / 10):  # Else it is still the same wait.
                    give_up = now + _PATIENCE_SECONDS
                    say(f'Another program holds "{place}". Waiting for it to let go.')
                if not is_held or now > give_up:
                    raise FlowersError(f'The study\'s storage "{place}" failed: {str(cause).splitlines()[0]}') from None
            time.sleep(1)


def _postgres_url(text: str) -> sqlalchemy.URL:
    url = None
    with suppress(sqlalchemy.exc.ArgumentError, ValueError):
        url = sqlalchemy.make_url(text)
    if not url or url.get_backend_name() not in ("postgresql", "postgres") or "@" in f"{url.host}{url.database}":
        raise UsageError("storage must read postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for an @ in it.")
    if not importlib.util.find_spec("psycopg"):
        raise UsageError('A search on PostgreSQL needs its driver: pip install "psycopg[binary]"')
    return url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})

"""Where a study is kept: in SQLite or PostgreSQL. No message repeats a URL, which may hold a password."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import optuna
import sqlalchemy
from filelock import FileLock

from ..support.errors import FlowersError, UsageError

STORAGE_ERRORS = (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError)
_ADVISORY_LOCK = 0x666C6F77


class StudyPlace:
    def __init__(self, storage: Path | str) -> None:
        self._file = storage if isinstance(storage, Path) else None
        self.url = (
            sqlalchemy.URL.create("sqlite", database=str(storage.absolute()))
            if isinstance(storage, Path)
            else _postgres_url(storage)
        )

    def check(self) -> None:
        with self.exclusive():
            pass

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Optuna has no way to count the trials and add one in a single step."""
        with self.plain_errors():
            if self._file:
                self._file.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(f"{self._file}.lock"):
                    yield
            else:
                with sqlalchemy.create_engine(self.url, poolclass=sqlalchemy.NullPool).begin() as connection:
                    connection.execute(sqlalchemy.select(sqlalchemy.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
                    yield

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        try:
            yield
        except STORAGE_ERRORS as error:
            cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", None) or error
            place = self._file or f"{self.url.host}/{self.url.database}"
            raise FlowersError(f'The study\'s storage "{place}" failed: {str(cause).splitlines()[0]}') from None


def _postgres_url(text: str) -> sqlalchemy.URL:
    url = None
    with suppress(sqlalchemy.exc.ArgumentError, ValueError):
        url = sqlalchemy.make_url(text)
    if not url or url.get_backend_name() not in ("postgresql", "postgres") or "@" in f"{url.host}{url.database}":
        raise UsageError("storage must read postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for an @ in it.")
    if not importlib.util.find_spec("psycopg"):
        raise UsageError('A search on PostgreSQL needs its driver: pip install "psycopg[binary]"')
    return url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})

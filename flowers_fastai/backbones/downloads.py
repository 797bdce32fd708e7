"""Files from huggingface.co, fetched once."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants, errors

from ..support.errors import FlowersError
from ..support.scopes import overriding

_LONGEST_WAIT_SECONDS = 24 * 24 * 3600
"""The HTTP client overflows on a longer one, such as a user sets to mean "for ever"."""


class DownloadError(FlowersError):
    """The hub could not be reached, or refused."""


def download(repository: str, names: Sequence[str], way_out: str) -> Path:
    """The first of the named files that `OWNER/NAME[@REVISION]` has. `way_out` ends the message if that fails."""
    repo_id, _, revision = repository.partition("@")
    try:
        for name in names:
            if isinstance(
                cached := huggingface_hub.try_to_load_from_cache(repo_id, name, revision=revision or None), str
            ):
                return Path(cached)
        with (
            # The client would report on its transfers, and on the programs around it.
            overriding(constants, "HF_HUB_DISABLE_TELEMETRY", True),
            overriding(constants, "HF_HUB_ETAG_TIMEOUT", min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT_SECONDS)),
        ):
            return _first_present(repo_id, revision or None, names)
    except Exception as error:  # The HTTP client's errors share no base class with the hub's.
        raise DownloadError(f"{names[0]} of {repository} could not be downloaded: {_cause(error)}. {way_out}") from None


def _first_present(repo_id: str, revision: str | None, names: Sequence[str]) -> Path:
    try:
        return Path(huggingface_hub.hf_hub_download(repo_id, names[0], revision=revision))
    except errors.RemoteEntryNotFoundError:
        if len(names) == 1:
            raise
        return _first_present(repo_id, revision, names[1:])


def _cause(error: BaseException) -> str:
    """The hub wraps a proxy's or a network's own error in general advice."""
    chain = [error]
    while chain[-1].__cause__:
        chain.append(chain[-1].__cause__)
    if any(isinstance(link, errors.GatedRepoError) for link in chain):
        return "the model is gated. Accept its terms on huggingface.co, and sign in with `hf auth login`"
    if any(isinstance(link, errors.RepositoryNotFoundError) for link in chain):
        return "there is no such model, or it is private"
    if constants.is_offline_mode():
        return "HF_HUB_OFFLINE is set"
    text = next((str(link).strip() for link in reversed(chain) if str(link).strip()), "no answer").splitlines()[0]
    proxies = [name for name in ("HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy") if os.environ.get(name)]
    text = re.sub(r"//[^/@\s]+@", "//", text).rstrip(".")  # A proxy's address may hold a password.
    return f"{text}, through the proxy in {proxies[0]}" if proxies else text

"""The connection to OpenSearch."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from priorlab.core.errors import PriorlabError, require
from priorlab.storage.named_places import is_named

T = TypeVar("T")


def server_of(url: str) -> str:
    """Its scheme, host and port. A URL is saved and shown, so one that may hold a secret is refused, and not quoted."""
    found = re.fullmatch(r"(https?://[^/?#@\s]+)(/[^?#@\s]*)?", url)
    if not found:
        raise PriorlabError(
            "give OpenSearch's URL as http(s)://HOST:PORT, with no key or password in it, and USER:PASSWORD in "
            "PRIORLAB_OPENSEARCH_AUTH"
        )
    return found[1].lower()


def connect(url: str) -> Any:
    """Credentials come from the environment, so that they never reach a saved run or W&B."""
    server, credentials = server_of(url), os.environ.get("PRIORLAB_OPENSEARCH_AUTH")
    trusted = os.environ.get("PRIORLAB_OPENSEARCH_HOST")
    if credentials and not is_named(server) and not (trusted and server_of(trusted) == server):
        raise PriorlabError(
            f"this run searches {server}, which you have not named, so your credentials are not sent there. If you "
            f"trust it, set PRIORLAB_OPENSEARCH_HOST={server}"
        )
    return require("opensearchpy", "opensearch").OpenSearch(
        url, http_auth=credentials, ca_certs=os.environ.get("PRIORLAB_OPENSEARCH_CA"), timeout=120
    )


@contextmanager
def talking_to(url: str) -> Iterator[None]:
    errors = require("opensearchpy", "opensearch").exceptions
    try:
        yield
    except errors.ConnectionError as error:
        raise PriorlabError(f"cannot reach OpenSearch at {url}: {str(error.info)[:200]}") from None
    except errors.OpenSearchException as error:
        raise PriorlabError(f"OpenSearch at {url} refused: {str(error)[:400]}") from None


def patiently(request: Callable[[], T]) -> T:
    """Ask again, with growing waits, while the server says that it is too busy."""
    tenacity = require("tenacity", "opensearch")
    is_busy = tenacity.retry_if_exception(lambda error: getattr(error, "status_code", None) == 429)
    waits = tenacity.wait_exponential(0.25)
    return tenacity.Retrying(retry=is_busy, wait=waits, stop=tenacity.stop_after_attempt(6), reraise=True)(request)

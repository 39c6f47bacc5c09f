"""The connection to OpenSearch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from priorlab.core.errors import PriorlabError, require


def connect(url: str) -> Any:
    """Credentials come from the environment, so that they never reach a saved run or W&B."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or "@" in parts.netloc:
        raise PriorlabError(
            "give OpenSearch's URL as http(s)://HOST:PORT, and USER:PASSWORD in PRIORLAB_OPENSEARCH_AUTH"
        )
    return require("opensearchpy", "opensearch").OpenSearch(
        url,
        http_auth=os.environ.get("PRIORLAB_OPENSEARCH_AUTH"),
        ca_certs=os.environ.get("PRIORLAB_OPENSEARCH_CA"),
        timeout=120,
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

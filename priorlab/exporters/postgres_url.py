"""A PostgreSQL connection string, whose password no message may quote."""

import re

from priorlab.core.errors import PriorlabError, require

_DRIVER = r"^postgres(?:ql)?\+\w+://"  # as SQLAlchemy adds it


def connection_string(url: str) -> str:
    psycopg = require("psycopg", "postgres")
    url = re.sub(_DRIVER, "postgresql://", url)
    problem = PriorlabError(
        "the database's URL cannot be read. Write it as postgresql://USER@HOST:PORT/DATABASE, with the password in "
        "PGPASSWORD; or, inside the URL, with each of % @ / ? # as its %XX"
    )
    # libpq would take the rest of such a password for the host or the database, and quote that.
    if re.match(r"\w+://[^:/@]*:[^?]*[@/][^?]*@", url) or re.match(r"\w+://[^:/@]*:[^@/]*\?[^@]*@", url):
        raise problem
    try:
        psycopg.conninfo.conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        raise problem from None
    return url


def without_password(message: str, url: str) -> str:
    password = require("psycopg", "postgres").conninfo.conninfo_to_dict(url).get("password")
    return message.replace(password, "***") if password else message

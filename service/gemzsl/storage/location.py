"""Parses the `state` setting. It may contain a password, so no error message includes it."""

import re

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from gemzsl.errors import ErrorCode, InvalidInputError

_PASSWORD_PARAMETER = re.compile(r"password\s*=", re.IGNORECASE)
# An absolute path, or a relative path that starts with `.`, `..` or `~`.
_EXPLICIT_PATH = re.compile(r"/(?!/)|\\|(\.\.?|~[\w.-]*|[A-Za-z]:)[/\\]")
_CONNECTION_STRING = re.compile(
    r"""
      ^\W*[a-z][a-z0-9+]+:            # a scheme, or USER:PASSWORD
    | ^\W*p\w*(gres|sql)[\w+]*(;|//)  # a PostgreSQL scheme without its colon
    | ^\W*postgres[\w+]*\W.*@         # the same, with a user name
    | ^[^:]*:.*@ | ^\W*[\w+]*//.*@    # credentials after any other prefix
    | ^[\w.-]+:\d{4,5}(/|$)           # HOST:PORT/DATABASE
    | (^|[\s;?&'"])                   # libpq, ODBC or ADO.NET keywords
      (host(addr)?|port|dbname|user(name)?|service|sslmode|server|database|dsn|pwd)\s*=
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def is_directory_path(location: str) -> bool:
    """Return False if `location` is blank or resembles a connection string, even a mistyped one."""
    if not location.strip() or "://" in location or _PASSWORD_PARAMETER.search(location):
        return False
    return bool(_EXPLICIT_PATH.match(location)) or not _CONNECTION_STRING.search(location)


def parse_postgres_url(location: str) -> URL:
    """Return `location` as a PostgreSQL URL, or raise `InvalidInputError`."""
    try:
        url = make_url(location.strip())
        if url.get_backend_name() in ("postgresql", "postgres") and not _exposes_password(url):
            return url
    except ArgumentError, ValueError:
        pass
    detail = (
        "Invalid value for state: expected a directory, or a URL like "
        "postgresql://USER:PASSWORD@HOST:5432/DATABASE. Write an @ in the password as %40. "
        "Prefix a directory whose name resembles a connection string with ./"
    )
    raise InvalidInputError(ErrorCode.INVALID_STATE, detail)


def _exposes_password(url: URL) -> bool:
    """Return True if a typo moved the password into a component that connection errors quote."""
    target = f"{url.host} {url.database} {' '.join(url.query)}"
    values = [value for name, value in url.query.items() if not name.endswith("password")]
    has_misplaced_parameter = _PASSWORD_PARAMETER.search(f"{url.username} {target} {values}")
    return "@" in target or bool(has_misplaced_parameter)

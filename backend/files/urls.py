"""Taking a URL apart, and keeping its password and its signed query out of all text.

They stay in this process's memory, so that the URL without them opens again until it ends.
"""

import posixpath
import re
from typing import NamedTuple
from urllib.parse import unquote

WEB_SCHEMES = ("http", "https")

# A scheme has two letters or more, which keeps Windows' `C://` a path. A password may hold a
# slash, as keys of AWS do, and is told from a port by not being a number.
_URL = re.compile(
    r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]+)://"
    r"(?:(?P<login>[^/?#]*|[^/?#:\[]*:(?!\d*(?:[/?#]|$))[^@?#]*)@)?"
    r"(?P<host>[^/?#]*)(?P<rest>.*)",
    re.DOTALL,
)
_URL_IN_TEXT = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://[^\s'\"]+")
# Elsewhere than on the web, a question mark can be part of a name.
_QUERY = re.compile(r"\?[^/=]*=.*", re.DOTALL)
_SPECIAL = re.compile(r"[%?#\udc80-\udcff]")


class LinkSecrets(NamedTuple):
    """What the links to one server held beside their places."""

    #: `user:password`, or nothing.
    login: str = ""
    #: Each query with the path that it came with, the newest last.
    queries: tuple[tuple[str, str], ...] = ()

    def query_for(self, path: str) -> str:
        """The query of the link to `path`, else of one to a folder above it or a place in it."""
        related = [
            (given == path, query)
            for given, query in self.queries
            if posixpath.commonpath([given, path]) in (given, path)
        ]
        return max(reversed(related), key=lambda each: each[0])[1] if related else ""


_secrets: dict[str, LinkSecrets] = {}


def split_url(text: str) -> tuple[str, str] | None:
    """The server and the path of a URL, whose secrets are put aside. None if it is no URL."""
    parts = _parts_of(text)
    if parts is None:
        return None
    server, path, login, query = parts
    if login or query:
        before = secrets_of(server)
        queries = dict(before.queries)
        if query:
            queries.pop(path, None)
            queries[path] = query
        _secrets[server] = LinkSecrets(login or before.login, tuple(queries.items()))
    return server, path


def url_text(server: str, path: str) -> str:
    """The reverse of `split_url`. It escapes no more than it must, to stay readable."""
    if server.partition(":")[0] in WEB_SCHEMES:
        path = _SPECIAL.sub(lambda match: f"%{ord(match[0]) & 0xFF:02X}", path)
    return server + path


def secrets_of(server: str) -> LinkSecrets:
    return _secrets.get(server, LinkSecrets())


def keep_secrets(server: str, secrets: LinkSecrets) -> None:
    """Take over what another process knows of a server."""
    _secrets[server] = secrets


def without_secrets(text: str) -> str:
    """Text in which no URL has a password or a query."""

    def cleaned(match: re.Match[str]) -> str:
        parts = _parts_of(match[0])
        return url_text(*parts[:2]) if parts else match[0]

    return _URL_IN_TEXT.sub(cleaned, text)


def _parts_of(text: str) -> tuple[str, str, str, str] | None:
    """The server, the path, the login and the query."""
    url = _URL.fullmatch(text.strip())
    if url is None:
        return None
    scheme, host, login, query = url["scheme"].lower(), url["host"], url["login"] or "", ""
    if scheme in WEB_SCHEMES:
        path, _, query = url["rest"].partition("#")[0].partition("?")
        path, login = unquote(path, errors="surrogateescape"), unquote(login)
    else:
        user = login.partition(":")[0] if scheme == "ssh" else ""
        host = f"{user}@{host}" if user else host
        path, login = _QUERY.sub("", url["rest"]), ""
    path = posixpath.normpath("/" + path.lstrip("/"))
    return f"{scheme}://{host.removesuffix(':')}", path, login, query

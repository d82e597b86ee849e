"""Objects in a store, through obstore, which takes its settings from the environment and retries failed requests."""

from __future__ import annotations

import functools
import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from plmetrics.core.errors import WrongValue
from plmetrics.core.urls import STORES, WEB, scheme, without_secrets

# The client gives each request 30 seconds, so a large object comes in pieces.
_PIECE = 8 << 20
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS", "AWS_SKIP_SIGNATURE")
# Only this much of an error is shown, since the rest may repeat the request's signature and token.
_REASON = re.compile(r"(?sm)<Code>(\w+)</Code>|status code: (\d+[\w ]*)(?!.*<Code>)|HTTP error: (.*?)$")


class StoreError(OSError):
    """The store failed or refused. That is no fault of a file, so no file is skipped for it."""


class Version(NamedTuple):
    """An object's size, and a hash of its ETag. Its time would miss a second write in the same second."""

    size: int
    tag: int


def _version(meta: Mapping[str, Any]) -> Version:
    tag = (meta["e_tag"] or str(meta["last_modified"])).strip('"')
    return Version(meta["size"], int(hashlib.sha256(tag.encode()).hexdigest()[:32], 16))


def installed() -> bool:
    return find_spec("obstore") is not None


def split(url: str) -> tuple[str, str]:
    """The bucket's URL, and the key as it was typed."""
    bucket, _, key = url.partition("://")[2].partition("/")
    return f"{scheme(url)}://{bucket}", key


def require(url: str, verb: str) -> None:
    """Refuse a URL that no request could serve."""
    name, kind = without_secrets(url), scheme(url)
    if kind not in STORES and not (kind in WEB and verb == "read"):
        raise WrongValue(
            f"Cannot {verb} {name}: {kind}:// is not an object store.", "Use a path, or s3://, gs:// or az://."
        )
    # Azure writes a container's name where others write a user's.
    if kind in STORES and re.search(r"\?[\w-]+=|://[^/]*:|(?<!abfs)(?<!abfss)://[^/]*@", url):
        raise WrongValue(
            f"Cannot {verb} {name}: a store's URL takes no password or query.",
            "Put credentials and settings in the environment, such as AWS_ACCESS_KEY_ID.",
        )
    if not installed():
        raise WrongValue(f"To {verb} {name} needs obstore.", 'Run pip install ".[cloud]" in the checkout.')


def _is_on(setting: str) -> bool:
    return os.environ.get(setting, "").lower() in ("1", "true", "on", "yes", "y")


def _credentials() -> Any:
    """obstore reads no profiles, and would ask the machine's metadata service even where that is switched off."""
    if any(name.startswith(_KEYS) and value for name, value in os.environ.items()):
        return None
    file = Path(os.environ.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")).expanduser()
    if os.environ.get("AWS_PROFILE") or file.is_file():
        if find_spec("boto3") is None:
            raise ValueError("an AWS profile needs boto3, which is not installed")
        return import_module("obstore.auth.boto3").Boto3CredentialProvider()
    if _is_on("AWS_EC2_METADATA_DISABLED"):
        raise ValueError("AWS_ACCESS_KEY_ID is not set")
    return None


@functools.lru_cache(maxsize=16)
def _client(root: str, _process: int, _environment: object) -> Any:
    from obstore.store import from_url

    if scheme(root) in WEB:
        return from_url(root, client_options={"allow_http": True})
    if not root.startswith("s3"):
        return from_url(root)
    if os.environ.get("AWS_ENDPOINT_URL", "").startswith("http:") and not _is_on("AWS_ALLOW_HTTP"):
        raise ValueError("AWS_ENDPOINT_URL is not encrypted, which needs AWS_ALLOW_HTTP=true")
    return from_url(root, credential_provider=_credentials())


@contextmanager
def _asking(url: str, verb: str) -> Iterator[tuple[Any, str]]:
    """The client and the key. A missing object raises FileNotFoundError, and any other failure StoreError."""
    require(url, verb)
    root, key = (url, "") if scheme(url) in WEB else split(url)
    settings = frozenset(item for item in os.environ.items() if item[0].startswith(("AWS_", "GOOGLE_", "AZURE_")))
    try:
        yield _client(root, os.getpid(), settings), key
    except Exception as error:
        name, text = without_secrets(url), str(error)
        if isinstance(error, FileNotFoundError) and verb != "write" and "NoSuchBucket" not in text:
            raise FileNotFoundError(2, "No such object", name) from None
        said = _REASON.search(text)
        cause = next(filter(None, said.groups())) if said else text.partition("\n")[0]
        raise StoreError(
            f"Cannot {verb} {name} ({without_secrets(cause)[:160].rstrip('. ')}). "
            "Check the address, the credentials and that the store is up, and run again."
        ) from None


def version(url: str) -> Version | None:
    """None if there is no such object."""
    if not split(url)[1] or url.endswith("/"):
        return None
    try:
        with _asking(url, "read") as (client, key):
            return _version(client.head(key))
    except FileNotFoundError:
        return None
    except StoreError as error:
        # Rights to "logs/*" do not cover the key "logs".
        if "(403 " in str(error) and (re.search(r"[*?[]", url) or listing(url)):
            return None
        raise


def listing(url: str) -> dict[str, Version]:
    """The objects at any depth below a folder, by the rest of their keys. The client follows the pages."""
    with _asking(url, "list") as (client, key):
        folder = key.strip("/")
        found = {one["path"]: _version(one) for one in client.list(folder or None, chunk_size=1000).collect()}
    return {path[len(folder) :].lstrip("/"): one for path, one in found.items() if path != folder}


def names(url: str) -> Iterator[str]:
    """The same keys, fetched only as far as they are used. There are none if the credentials may not list them."""
    with _asking(url, "list") as (client, key):
        folder = key.strip("/")
        try:
            for page in client.list(folder, chunk_size=1000):
                yield from (one["path"][len(folder) :].lstrip("/") for one in page)
        except Exception as error:
            if "403 Forbidden" not in str(error):
                raise


def read(url: str, limit: int | None = None) -> bytes:
    """An object, or its first `limit` bytes."""
    content = bytearray()
    with _asking(url, "read") as (client, key):
        if not key and scheme(url) in STORES:
            raise FileNotFoundError
        for piece in client.get(key).stream(min_chunk_size=1 << 16):
            content += piece
            if limit is not None and len(content) >= limit:
                break
    return bytes(content[:limit])


def download(url: str, wanted: Version, file: BinaryIO) -> bool:
    """Copy one version of an object. False if another has taken its place."""
    for start in range(0, wanted.size, _PIECE):
        try:
            with _asking(url, "read") as (client, key):
                reply = client.get(key, options={"range": (start, min(start + _PIECE, wanted.size))})
                if _version(reply.meta) != wanted:
                    return False
                piece = reply.bytes()
        except StoreError as error:
            if "InvalidRange" in str(error):
                return False
            raise
        file.write(piece)
    return True


def write(url: str, content: bytes) -> Version:
    """The object appears whole or not at all."""
    with _asking(url, "write") as (client, key):
        return _version({"size": len(content), "last_modified": None, **client.put(key, content)})


def delete(folder: str, names: Sequence[str]) -> None:
    with _asking(folder, "delete from") as (client, key):
        client.delete([f"{key.strip('/')}/{name}".lstrip("/") for name in names])

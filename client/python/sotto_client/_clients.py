"""The two forms of the client."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Self, TypeVar, Unpack

from ._session import Key, Lookup, Options, RefreshCost, Session, Settings

T = TypeVar("T")


def _wait(future: Future[T]) -> T:
    try:
        return future.result()
    finally:
        # After Ctrl-C, this ends the call.
        future.cancel()


class Client:
    """A client of one table. Threads may share it, and the child of a fork connects again by itself.

    table: its name, if the daemon serves several.
    hints_url: the URL of the store's public/ folder, if not the one that the daemon names.
    cache: the folder for hints, which processes may share. True is the user's cache folder, and False none.
    timeout: the seconds that a call with its retries, or a silent download, may take.
    refresh: the seconds between looks for a new version, "when-gone", or "manual", where only refresh() downloads.
    prepared: how many queries are kept ready in the background.
    threads: the threads that prepare them; by default one a core.
    max_hint: the most bytes of hint that it will hold.
    allow_reveal_bits: the bits of a key's hash that a lookup may show, as a table with partitions needs.
    trust_keys: .pub files or hex keys, one of which must have signed the version.
    token: the bearer token.
    tls_ca, tls_cert, tls_key: PEM files of the daemon's authority, and of the client's own certificate and key.
    """

    def __init__(self, url: str, **options: Unpack[Options]) -> None:
        self._session = Session(Settings(url, **options))
        _wait(self._session.call("version", int))

    @property
    def version(self) -> int:
        """The version that the next lookup will ask for."""
        return _wait(self._session.call("version", int))

    def get(self, key: Key) -> bytes | None:
        """The key's value, or None for a miss or a null. `lookup` tells those apart."""
        return self.lookup(key).value

    def get_many(self, keys: Iterable[Key], *, batch: bool = False) -> list[bytes | None]:
        """The keys' values, in order. For many keys, `batch` saves the daemon most of its work and costs upload."""
        return [lookup.value for lookup in self.lookup_many(keys, batch=batch)]

    def lookup(self, key: Key) -> Lookup:
        return self.lookup_many([key])[0]

    def lookup_many(self, keys: Iterable[Key], *, batch: bool = False) -> list[Lookup]:
        return _wait(self._session.look_up(keys, batch))

    def contains(self, key: Key) -> bool:
        return self.lookup(key).found

    def __contains__(self, key: Key) -> bool:
        return self.contains(key)

    def refresh(self) -> int:
        """Moves to the newest version, downloads what it lacks of its hint, and returns its number."""
        return _wait(self._session.call("refresh", int))

    def refresh_cost(self) -> RefreshCost:
        return _wait(self._session.refresh_cost())

    def prepare(self, count: int) -> int:
        """Has at least `count` queries ready, and returns how many are."""
        return _wait(self._session.call("prepare", int, count))

    def close(self) -> None:
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient:
    """As `Client`, for asyncio. It connects in `async with`, or else at its first call."""

    def __init__(self, url: str, **options: Unpack[Options]) -> None:
        self._session = Session(Settings(url, **options))

    async def version(self) -> int:
        return await asyncio.wrap_future(self._session.call("version", int))

    async def get(self, key: Key) -> bytes | None:
        return (await self.lookup(key)).value

    async def get_many(self, keys: Iterable[Key], *, batch: bool = False) -> list[bytes | None]:
        return [lookup.value for lookup in await self.lookup_many(keys, batch=batch)]

    async def lookup(self, key: Key) -> Lookup:
        return (await self.lookup_many([key]))[0]

    async def lookup_many(self, keys: Iterable[Key], *, batch: bool = False) -> list[Lookup]:
        return await asyncio.wrap_future(self._session.look_up(keys, batch))

    async def contains(self, key: Key) -> bool:
        return (await self.lookup(key)).found

    async def refresh(self) -> int:
        return await asyncio.wrap_future(self._session.call("refresh", int))

    async def refresh_cost(self) -> RefreshCost:
        return await asyncio.wrap_future(self._session.refresh_cost())

    async def prepare(self, count: int) -> int:
        return await asyncio.wrap_future(self._session.call("prepare", int, count))

    def close(self) -> None:
        self._session.close()

    async def __aenter__(self) -> Self:
        await self.version()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

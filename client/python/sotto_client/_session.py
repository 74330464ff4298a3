"""What the plain and the asyncio client share: settings, keys, and calls as futures."""

import datetime
import numbers
import os
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar

from . import _native
from .errors import BY_CODE, Error

T = TypeVar("T")
Location = str | os.PathLike[str]
KeyPart = str | bytes | bytearray | memoryview | int | Decimal | uuid.UUID | datetime.date
Key = KeyPart | tuple[KeyPart, ...]


class Lookup(NamedTuple):
    """`value` is None both for a miss and for a null. `found` tells them apart."""

    found: bool
    value: bytes | None
    version: int


class RefreshCost(NamedTuple):
    """The version that `refresh()` would move to, and the bytes that it would download."""

    version: int
    bytes: int


class Options(TypedDict, total=False):
    table: str
    hints_url: str | None
    cache: Location | bool
    timeout: float
    refresh: float | Literal["when-gone", "manual"]
    prepared: int
    threads: int | None
    max_hint: int
    allow_reveal_bits: int
    trust_keys: Sequence[Location]
    token: str | None
    tls_ca: Location | None
    tls_cert: Location | None
    tls_key: Location | None


@dataclass(frozen=True)
class Settings:
    url: str
    table: str = ""
    hints_url: str | None = None
    cache: Location | bool = True
    timeout: float = 30
    refresh: float | Literal["when-gone", "manual"] = 60
    prepared: int = 8
    threads: int | None = None
    max_hint: int = 1 << 30
    allow_reveal_bits: int = 0
    trust_keys: Sequence[Location] = ()
    token: str | None = field(default=None, repr=False)
    tls_ca: Location | None = None
    tls_cert: Location | None = None
    tls_key: Location | None = None


def encode(key: Key) -> bytes:
    if isinstance(key, tuple):
        return b"\t".join(map(encode, key))
    if isinstance(key, bytes | bytearray | memoryview):
        return bytes(key)
    if isinstance(key, Decimal):
        return format(key, "f").encode()
    if isinstance(key, bool):
        return str(key).lower().encode()
    if isinstance(key, str | numbers.Integral | int | uuid.UUID | datetime.date):
        return str(key).encode()
    raise TypeError(f"a key can't be a {type(key).__name__}")


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._connection: _native.Connection | None = _native.Connection(settings)
        self._process = os.getpid()

    def __reduce__(self) -> tuple[type["Session"], tuple[Settings]]:
        return Session, (self.settings,)

    def close(self) -> None:
        self._connection = None

    def call(self, method: str, convert: Callable[[Any], T], *arguments: object) -> Future[T]:
        if self._connection is None:
            raise Error("the client is closed", "options")
        if self._process != os.getpid():
            # A child has none of its parent's threads, and must not use any of its secrets.
            self._connection, self._process = _native.Connection(self.settings), os.getpid()
        future: Future[T] = Future()

        def done(result: Any, error: tuple[str, str] | None) -> None:
            # The caller may have given up meanwhile.
            with suppress(InvalidStateError):
                if error is None:
                    future.set_result(convert(result))
                else:
                    future.set_exception(BY_CODE.get(error[0], Error)(error[1], error[0]))

        call = getattr(self._connection, method)(*arguments, done)
        future.add_done_callback(lambda _: call.cancel())
        return future

    def look_up(self, keys: Iterable[Key], batch: bool) -> Future[list[Lookup]]:
        if isinstance(keys, str | bytes):
            raise TypeError("give a list of keys, not one key")
        return self.call("look_up", lambda found: [Lookup(*one) for one in found], [encode(key) for key in keys], batch)

    def refresh_cost(self) -> Future[RefreshCost]:
        return self.call("refresh_cost", RefreshCost._make)

"""Why a lookup failed. A key that is absent is no error, and no message holds a key."""


class Error(Exception):
    """The base of the client's errors. `code` names the kind, as it does in the other languages' clients."""

    def __init__(self, message: str, code: str = "system") -> None:
        super().__init__(message)
        self.code = code


class InvalidKeyError(Error, ValueError):
    """No key of this table can look like one that was given. Nothing was sent."""


class UnreachableError(Error, ConnectionError):
    """The daemon, or the place of its hints, can't be reached in time."""


class RefusedError(Error):
    """The daemon refused the call."""


class RefreshNeededError(Error):
    """In manual mode: the client has no hint for a version that the daemon holds. `refresh()` mends that."""


class UntrustedError(Error):
    """No trusted key has signed the version, or it is older than one that this client has had."""


class RevealsError(Error):
    """The table's lookups show more bits of a key's hash than `allow_reveal_bits` allows. Nothing was sent."""


class DamagedError(Error):
    """A manifest, hint or answer is not what was written or sent."""


# Every code, with the class that is raised for it.
BY_CODE: dict[str, type[Error]] = {
    "options": Error,
    "invalid-key": InvalidKeyError,
    "unreachable": UnreachableError,
    "timed-out": UnreachableError,
    "refresh-needed": RefreshNeededError,
    "behind": UntrustedError,
    "untrusted": UntrustedError,
    "hint-too-large": Error,
    "reveals": RevealsError,
    "overflow": Error,
    "refused": RefusedError,
    "download": UnreachableError,
    "damaged": DamagedError,
    "version": Error,
    "system": Error,
}

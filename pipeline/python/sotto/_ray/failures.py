"""Turning Ray's exceptions into those that a build raises."""

from ray.exceptions import RayError, RayTaskError

from ..errors import BuildError, ClusterError, InputError


def explain(error: RayError, stage: str) -> BuildError:
    """The task's own error with its own message, or else a line about the cluster. Never a traceback."""
    cause = error.cause if isinstance(error, RayTaskError) else error
    if isinstance(cause, BuildError):
        return cause
    if isinstance(cause, ImportError) or "No module named 'sotto" in str(cause):
        return InputError("a Ray worker can't import Sotto\n  help: install the same release on every node")
    reason = next(iter(str(cause).strip().splitlines()), type(cause).__name__)
    return ClusterError(
        f"Ray failed in the {stage} stage: {reason}\n  help: run the build again; it goes on from its finished shards"
    )

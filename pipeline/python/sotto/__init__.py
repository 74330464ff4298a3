"""Sotto: private key/value lookup for data lakes. This package builds tables, and brings the `sotto` command."""

from ._build import Report, StageReport, build
from ._native import VERSION as __version__
from .errors import BuildError, ClusterError, InputError

__all__ = ["BuildError", "ClusterError", "InputError", "Report", "StageReport", "__version__", "build"]

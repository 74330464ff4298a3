"""Reading Delta Lake, Iceberg and tables in memory through their own libraries, and staging their rows as Parquet."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._host import require
from .errors import BuildError, InputError

if TYPE_CHECKING:
    import pyarrow as pa

PART_BYTES = 40 << 20
BATCH_ROWS = 8192
WHY_A_LIBRARY = "read as bare files, it would bring deleted rows back"

# pyiceberg doesn't read the settings that everything else takes from the environment.
ICEBERG_SETTINGS = {
    "s3.endpoint": ["AWS_ENDPOINT_URL", "AWS_ENDPOINT"],
    "s3.region": ["AWS_REGION", "AWS_DEFAULT_REGION"],
    "s3.access-key-id": ["AWS_ACCESS_KEY_ID"],
    "s3.secret-access-key": ["AWS_SECRET_ACCESS_KEY"],
    "s3.session-token": ["AWS_SESSION_TOKEN"],
    "adls.account-name": ["AZURE_STORAGE_ACCOUNT_NAME"],
    "adls.account-key": ["AZURE_STORAGE_ACCOUNT_KEY"],
}


@dataclass
class Import:
    """As the struct of this name in the pipeline."""

    format: Literal["delta", "iceberg", "memory"]
    location: str
    snapshot: str | None
    columns: list[str]
    folder: str

    def stage(self, held: object) -> str | None:
        try:
            if self.format == "memory":
                self._stage_held(held)
                return None
            batches, snapshot = self._delta() if self.format == "delta" else self._iceberg()
            stage_batches(self.folder, batches)
            return snapshot
        except BuildError:
            raise
        except Exception as error:
            table = "the table" if self.format == "memory" else self.location
            raise InputError(f"can't read {table}: {error}") from error

    def _select(self, names: Sequence[str]) -> list[str]:
        """All columns if one that is wanted isn't there, so that the error can list them."""
        wanted = {name.lower() for name in self.columns}
        is_whole = wanted and wanted <= {name.lower() for name in names}
        return [name for name in names if not is_whole or name.lower() in wanted]

    def _snapshot(self) -> int | None:
        if self.snapshot is not None and not self.snapshot.isdecimal():
            raise InputError(f"--snapshot must be a number, not {self.snapshot!r}")
        return None if self.snapshot is None else int(self.snapshot)

    def _delta(self) -> tuple[pa.RecordBatchReader, str]:
        require("deltalake", "delta", f"{self.location} is a Delta Lake table: {WHY_A_LIBRARY}")
        import pyarrow as pa
        from deltalake import DeltaTable, QueryBuilder

        table = DeltaTable(self.location, version=self._snapshot())
        names = self._select([field.name for field in table.schema().fields])
        quoted = ", ".join('"' + name.replace('"', '""') + '"' for name in names)
        # Unlike its pyarrow dataset, the library's own engine applies deletion vectors and column mappings.
        rows = QueryBuilder().register("source", table).execute(f"select {quoted} from source")
        return pa.RecordBatchReader.from_stream(rows), str(table.version())

    def _iceberg(self) -> tuple[pa.RecordBatchReader, str | None]:
        require("pyiceberg", "iceberg", f"{self.location} is an Iceberg table: {WHY_A_LIBRARY}")
        from pyiceberg.table import StaticTable

        settings = {
            key: os.environ[name] for key, names in ICEBERG_SETTINGS.items() for name in names if name in os.environ
        }
        table = StaticTable.from_metadata(self.location, settings)
        snapshot = self._snapshot()
        scan = table.scan(snapshot_id=snapshot)
        if snapshot is not None and scan.snapshot() is None:
            raise InputError(f"{self.location} has no snapshot {snapshot}")
        read = scan.snapshot()
        batches = scan.select(*self._select([field.name for field in scan.projection().fields])).to_arrow_batch_reader()
        return batches, str(read.snapshot_id) if read else None

    def _stage_held(self, held: Any) -> None:
        if self.snapshot is not None:
            raise InputError("a table in memory has no snapshots")
        require("pyarrow", "arrow", "a table in memory needs pyarrow, which isn't installed")
        import pyarrow as pa

        if "ray.data" in sys.modules and isinstance(held, sys.modules["ray.data"].Dataset):
            from ._ray.dataset import stage_dataset

            stage_dataset(self.folder, held.select_columns(self._select(held.columns())) if self.columns else held)
        elif hasattr(held, "scanner"):
            scanner = held.scanner(columns=self._select(held.schema.names), batch_size=BATCH_ROWS, batch_readahead=2)
            stage_batches(self.folder, scanner.to_reader())
        elif hasattr(held, "__arrow_c_stream__"):
            batches = pa.RecordBatchReader.from_stream(held)
            stage_batches(self.folder, batches, self._select(batches.schema.names))
        else:
            raise InputError(
                f"a source must be paths, an Arrow table or dataset, or a Ray Dataset, not {type(held).__name__}"
            )


def stage_batches(folder: str, batches: pa.RecordBatchReader, columns: list[str] | None = None) -> None:
    import pyarrow as pa

    for number, part in enumerate(_parts(batches)):
        table = pa.Table.from_batches(part, batches.schema)
        stage_table(folder, number, table.select(columns) if columns else table)


def _parts(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    """At least one part, so that even a table without rows shows its columns."""
    part: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        step = max(1, len(batch) * PART_BYTES // max(batch.nbytes, 1))
        for start in range(0, len(batch), step):
            if size >= PART_BYTES:
                yield part
                part, size = [], 0
            part.append(batch.slice(start, step))
            size += batch.nbytes * len(part[-1]) // len(batch)
    yield part


def stage_table(folder: str, number: int, table: pa.Table) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, use_dictionary=False, write_statistics=False, store_schema=False)
    _native.stage_part(folder, number, sink.getvalue().to_pybytes())

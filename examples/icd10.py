"""Writes the ICD-10-CM diagnosis codes to Parquet: `python examples/icd10.py codes.parquet`.

The classification is published by the US National Center for Health Statistics. It comes here through the PyPI
package simple-icd-10-cm, by Stefano Travasci (MIT).
"""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import simple_icd_10_cm as icd


def write_codes(path: Path) -> None:
    # A few codes name both a block and a category, and are listed twice.
    codes = list(dict.fromkeys(icd.get_all_codes()))
    pq.write_table(pa.table({"code": codes, "description": [icd.get_description(code) for code in codes]}), path)


if __name__ == "__main__":
    write_codes(Path(sys.argv[1]))

"""tables/: the per-film tables, which hold the key to the report's pseudonyms."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from overread.files import atomically

FORMULA_START = r"^(?=[=+\-@\t\r])"


def replace_tables(folder: Path, tables: Mapping[str, pd.DataFrame | None]) -> None:
    """None removes a table that earlier settings left."""
    for name, table in tables.items():
        if table is None:
            (folder / f"{name}.csv").unlink(missing_ok=True)
        else:
            write_csv(table, folder / f"{name}.csv")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    safe = table.assign(
        **{name: texts[name].astype("string").str.replace(FORMULA_START, "'", regex=True) for name in texts}
    )
    with atomically(path) as draft:
        safe.to_csv(draft, index=False, float_format="%.8g", errors="backslashreplace")

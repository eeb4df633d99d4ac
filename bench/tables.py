"""Reading tables of MIMIC-CXR-JPG's size, against pandas on the same three files."""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from timing import seconds, show

from overread.data.sources import list_films
from overread.study.spec import load_spec

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from collection_trees import write_mimic

ROWS = 377_110


def run():
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        write_mimic(root, ROWS, films=20)
        ours = seconds(lambda: list_films(root, load_spec("edema").data))
        theirs = seconds(lambda: [pd.read_csv(path, dtype=str) for path in root.glob("*.csv*")])
    show(
        f"MIMIC's {ROWS:,} rows to a cohort",
        "",
        ours,
        "pandas, parsing alone",
        theirs,
        1 / 3,
    )

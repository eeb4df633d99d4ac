"""The per-film tables, which hold the key to the report's pseudonyms."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from overread.data.metadata import metadata_of
from overread.files import atomically
from overread.measures.classification import calls, log_odds
from overread.study.abilities import methods_of
from overread.study.checks import listed_faults
from overread.study.context import Study
from overread.study.evaluate import logits_of
from overread.study.focus import focus_of
from overread.study.folder import RunFolder
from overread.study.grid import Run
from overread.study.lung_masks import LungMasks
from overread.study.probe import Probe
from overread.study.summary_accuracy import thresholds_of
from overread.study.summary_probes import swap_rows

TABLES = (
    "films",
    "predictions",
    "focus",
    "swap",
    "duplicates",
    "odd_films",
    "external_films",
    "external_predictions",
)
FORMULA_START = r"^(?=[=+\-@\t\r])"


def write_tables(study: Study, lungs: LungMasks | None, probe: Probe | None, external: Study | None) -> None:
    tables = {
        "films": _films(study, lungs),
        "predictions": pd.concat(_predictions(study, run) for run in study.runs),
    }
    if probe is not None:
        tables["swap"] = pd.concat(swap_rows(probe, run) for run in study.runs)
    if external is not None:
        listed = film_rows(external.films.listing.table, ["film", "pseudonym"])  # as the report numbers sites
        tables["external_films"] = listed[listed.index.isin(external.films.test.index)]
        tables["external_predictions"] = pd.concat(_predictions(external, run) for run in study.runs)
    if lungs is not None:
        focus = [
            focus_of(study, lungs, run, method).assign(run=run.name, method=method)
            for run in study.runs
            for method in methods_of(study, run)
        ]
        if focus:
            table = pd.concat(focus).join(study.films.test["film"])
            tables["focus"] = table.set_index(["run", "method", "film"]).reset_index()
    replace_tables(study.folder, tables | listed_faults(study.films.source.table))


def replace_tables(folder: RunFolder, tables: dict[str, pd.DataFrame]) -> None:
    for name in TABLES:
        path = folder.tables / f"{name}.csv"
        if name in tables:
            write_csv(tables[name], path)
        else:
            path.unlink(missing_ok=True)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    safe = table.assign(
        **{name: texts[name].astype("string").str.replace(FORMULA_START, "'", regex=True) for name in texts}
    )
    with atomically(path) as draft:
        safe.to_csv(draft, index=False, float_format="%.8g", errors="backslashreplace")


def _films(study: Study, lungs: LungMasks | None) -> pd.DataFrame:
    table = study.films.listing.table
    table = table.assign(
        used=table.index.isin(study.films_used.index) & ((table["split"] != "train") | (not study.given)),
        mask_fault="",
    )
    if lungs is not None:
        table.loc[lungs.faults.index, "mask_fault"] = lungs.faults
    return film_rows(table, ["film", "pseudonym", "used", "mask_fault"])


def film_rows(table: pd.DataFrame, more: list[str]) -> pd.DataFrame:
    """With the names behind the report's numbered sites and devices."""
    metadata = metadata_of(table)
    names = table[[name for name in ("site", "device") if name in metadata]].add_suffix("_name")
    return table[[*more, "path", "patient", "label", "split", "digest"]].join([metadata, names])


def _predictions(study: Study, run: Run) -> pd.DataFrame:
    logits, classes, films = logits_of(study, run), np.array(study.films.classes), study.films.test
    thresholds = thresholds_of(study, [run])
    columns = {
        "run": run.name,
        "film": films["film"],
        "label": classes[films["target"]],
        "predicted": classes[calls(logits[None], thresholds)[0]],
        "likeliest": classes[logits.argmax(axis=1)],
    }
    probabilities = softmax(logits.astype(np.float64), axis=1)
    columns |= {f"p_{name}": probabilities[:, index] for index, name in enumerate(classes)}
    if len(classes) == 2:
        columns["log_odds"] = log_odds(logits, 1)
        columns["threshold"] = np.nan if thresholds is None else expit(thresholds[0])
    return pd.DataFrame(columns)

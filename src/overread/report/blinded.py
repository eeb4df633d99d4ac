"""A gallery of maps that names no model, with a sheet to rate them on."""

from pathlib import Path

from overread.errors import InputError
from overread.report.page import render
from overread.study.folder import RunFolder
from overread.study.ratings import HIGHEST, LOWEST, keep_key


def write_blinded(folder: RunFolder, out: Path, show_films: bool) -> None:
    results = folder.read_results()
    if not (blinded := results.get("blinded")):
        raise InputError(f"{folder.root} has no Grad-CAM maps to rate.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already holds files, perhaps a reader's ratings. Give a new folder.")
    key = keep_key(folder, blinded)
    names = key.groupby("case")["map"].agg(list).tolist()
    page = render("blinded.html", folder, results, show_films, names=names, scale=(LOWEST, HIGHEST))
    out.mkdir(parents=True, exist_ok=True)
    (out / "gallery.html").write_text(page, encoding="utf-8", errors="replace")
    key[["map"]].assign(trust="", comment="", gallery=blinded["code"]).to_csv(
        out / "ratings.csv", index=False
    )

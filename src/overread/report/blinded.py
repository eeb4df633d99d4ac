"""A gallery of maps that names no model, with a sheet to rate them on."""

from pathlib import Path

from overread.errors import InputError
from overread.report.page import render
from overread.study.folder import RunFolder
from overread.study.ratings import HIGHEST, LOWEST, blinded_of, empty_sheet, key_to


def write_blinded(folder: RunFolder, out: Path, show_films: bool) -> None:
    results = folder.read_results()
    blinded = blinded_of(results)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already holds files, perhaps a reader's ratings. Give a new folder.")
    names = key_to(blinded).groupby("case")["map"].agg(list).tolist()
    page = render("blinded.html", folder, results, show_films, names=names, scale=(LOWEST, HIGHEST))
    out.mkdir(parents=True, exist_ok=True)
    (out / "gallery.html").write_text(page, encoding="utf-8", errors="replace")
    empty_sheet(blinded).to_csv(out / "ratings.csv", index=False)

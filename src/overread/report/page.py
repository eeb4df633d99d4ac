"""The report: one HTML file that needs nothing else."""

from contextlib import nullcontext
from functools import partial

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from overread.report import charts, published, wording
from overread.report.pictures import draw_cell
from overread.study.folder import Results, RunFolder
from overread.study.spec import METHOD_NAMES
from overread.study.store import atomically


def write_report(folder: RunFolder, show_films: bool = False) -> Results:
    results = folder.read_results()
    blurred = results["data"]["chest_films"] and not (show_films or results.get("synthetic"))
    templates = Environment(
        loader=PackageLoader("overread.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": wording.number, "span": wording.span, "p_value": wording.p_value}
    with np.load(folder.pictures) if "gallery" in results else nullcontext({}) as pictures:
        templates.globals |= {
            "charts": charts,
            "METHODS": METHOD_NAMES,
            "draw": partial(draw_cell, pictures=pictures, blurred=blurred),
        }
        page = templates.get_template("report.html").render(
            results, results=results, headline=wording.headline(results), published=published, blurred=blurred
        )
    with atomically(folder.report) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
    return results

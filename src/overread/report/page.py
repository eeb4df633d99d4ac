"""The report: one HTML file that needs nothing else."""

import math
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from overread.files import atomically
from overread.report import charts, published_consistency, published_depth, wording
from overread.report.pictures import draw_cell
from overread.runfolder.folder import RunFolder
from overread.runfolder.results import Overview, Results, method_name


def write_report(folder: RunFolder, show_films: bool = False) -> Results | Overview:
    results = folder.read_results()
    template = "overview.html" if isinstance(results, Overview) else "report.html"
    page = render(template, folder, results, show_films, headline=wording.headline(results))
    with atomically(folder.report) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
    return results


def render(
    template: str, folder: RunFolder, results: Results | Overview, show_films: bool, **more: Any
) -> str:
    blurred = (
        isinstance(results, Results) and results.data.chest_films and not (show_films or results.synthetic)
    )
    templates = Environment(
        loader=PackageLoader("overread.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": wording.number, "span": wording.span, "p_value": wording.p_value}
    templates.tests["nan"] = math.isnan
    with np.load(folder.pictures) if folder.pictures.exists() else nullcontext({}) as pictures:
        templates.globals |= {
            "charts": charts,
            "agree": published_consistency,
            "kamtam": published_depth,
            "method_name": method_name,
            "draw": partial(draw_cell, pictures=pictures, blurred=blurred),
        }
        return templates.get_template(template).render(
            dict(results), results=results, blurred=blurred, **more
        )

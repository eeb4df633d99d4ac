"""The pictures that the report shows, each chosen by a stated rule."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from overread.measures.intervals import ratio
from overread.study.abilities import methods_of, with_grad_cam
from overread.study.concealing import Pictures
from overread.study.context import Study
from overread.study.evaluate import logits_of
from overread.study.explainers import baseline_image
from overread.study.focus import focus_job, focus_of
from overread.study.grid import Candidate, Run
from overread.study.lung_masks import LungMasks
from overread.study.maps import read_maps
from overread.study.spec import METHOD_NAMES, Method
from overread.study.summary_boxes import box_masks, boxed_films
from overread.study.twins import compare_twins, twin_films

CLASSES_SHOWN, BOXES_SHOWN, FAULTS_SHOWN, ODD_SHOWN = 3, 3, 12, 6
MEAN_OF = 500  # films
Cell = dict[str, str]
Panel = dict[str, Any]


class Gallery:
    """Panels of rows of cells. A cell names arrays in `pictures`: a film, and perhaps a mask and a map."""

    def __init__(self, study: Study, lungs: LungMasks | None) -> None:
        self.study, self.lungs = study, lungs
        self.pictures = Pictures()
        self.keep = self.pictures.keep
        self.shown_classes = list(enumerate(study.films.classes))[-CLASSES_SHOWN:]

    def panels(self) -> dict[str, Panel]:
        with_cam = with_grad_cam(self.study)
        panels = {
            "grad_cam": self._grad_cam(with_cam),
            "mean_maps": self._mean_maps(with_cam),
            "boxes": self._boxes(with_cam),
            "methods": self._methods(),
            "twins": self._twins(),
            "masks": self._faulty_masks(),
            "baseline": self._baseline(),
        }
        odd = odd_panel(
            self.study.films.source.table, self.study.pixels, self.study.films.classes, self.pictures
        )
        return {name: {"rows": rows} for name, rows in panels.items() if rows} | odd

    def picture(self, film: np.ndarray) -> Cell:
        return self.pictures.film(film, self.study.films.listing.chest_films)

    def film(self, row: int, caption: str = "") -> Cell:
        film = self.study.films.test.loc[[row]]
        cell = self.picture(self.study.pixels[row])
        cell["caption"] = caption or f"{film['film'][row]}, {self._label(row)}"
        if self.lungs is not None:
            cell["outline"] = self.keep(self.lungs.of(film)[0])
        return cell

    def mean_film(self, films: pd.DataFrame) -> Cell:
        assert self.lungs is not None
        films = films.iloc[:MEAN_OF]
        outline = self.keep(self.lungs.of(films).mean(axis=0) > 0.5)
        film = self.picture(self.study.pixels[films.index.to_numpy()].mean(axis=0).astype(np.uint8))
        return film | {"outline": outline, "caption": "Mean film"}

    def _label(self, row: int) -> str:
        return self.study.films.classes[self.study.films.test["target"][row]]

    def over(self, film: Cell, values: np.ndarray, caption: str, kind: str = "map") -> Cell:
        scaled = np.nan_to_num(ratio(values, np.abs(values).max())) if kind == "map" else values
        return film | {
            kind: self.keep(scaled.astype(np.float16)),
            "caption": caption + ("" if values.any() or kind != "map" else " (empty map)"),
        }

    def map(self, run: Run, method: Method, row: int, **options: Any) -> np.ndarray:
        return read_maps(self.study, run, method, self.study.films.test.loc[[row]], **options)[0]

    def _probabilities(self, run: Run) -> pd.DataFrame:
        return pd.DataFrame(softmax(logits_of(self.study, run), axis=1), self.study.films.test.index)

    def _call(self, run: Run, row: int) -> str:
        """The likeliest class, which is the one that the maps explain."""
        probabilities = self._probabilities(run).loc[row].to_numpy()
        belief = f"{probabilities.max():.0%}" if probabilities.max() <= 0.99 else "over 99%"
        return f"finds {self.study.films.classes[probabilities.argmax()]} likeliest ({belief})"

    def _grad_cam(self, candidates: list[Candidate]) -> list[Panel]:
        if not candidates:
            return []
        runs, labels = [each.repeats[0] for each in candidates], self.study.films.test["target"]
        probabilities = sum(self._probabilities(run).to_numpy() for run in runs) / len(runs)
        belief = pd.Series(np.asarray(probabilities)[np.arange(len(labels)), labels], labels.index)
        chosen: list[tuple[str, Any]] = []
        if (lungs := self.lungs) is not None:
            share = (
                pd.concat(
                    [focus_of(self.study, lungs, run, "grad_cam")["lung_share"] for run in runs], axis=1
                )
                .mean(axis=1)
                .dropna()
            )
            for target, name in self.shown_classes:
                if len(of_class := share[labels[share.index] == target]):
                    chosen += [(f"Typical {name}: the median lung share", _median_row(of_class))]
            chosen += [("Worst: the lowest lung share", share.idxmin())] if len(share) else []
        for target, name in self.shown_classes:
            chosen += [
                (
                    f"Hardest {name}: the lowest probability for the true class",
                    belief[labels == target].idxmin(),
                )
            ]
        rows = []
        for title, row in chosen:
            film = self.film(row)
            maps = [
                self.over(film, self.map(run, "grad_cam", row), f"{each.name} {self._call(run, row)}")
                for each, run in zip(candidates, runs, strict=True)
            ]
            rows.append({"title": title, "cells": [film, *maps]})
        return rows

    def _mean_maps(self, candidates: list[Candidate]) -> list[Panel]:
        if (lungs := self.lungs) is None or not candidates:
            return []
        rows = []
        for target, name in self.shown_classes:
            film = self.mean_film(self.study.films.test.query(f"target == {target}"))
            cells = [film]
            for each in candidates:
                sums = [
                    np.load(focus_job(self.study, lungs, run, "grad_cam") / "mean_maps.npy")[target]
                    for run in each.repeats
                ]
                cells.append(self.over(film, np.sum(sums, axis=0), each.name))
            rows.append({"title": name, "cells": cells})
        return rows

    def _boxes(self, candidates: list[Candidate]) -> list[Panel]:
        films, rows = boxed_films(self.study).iloc[:BOXES_SHOWN], []
        for row in films.index if candidates else ():
            film = self.film(row) | {"outline": self.keep(box_masks(self.study, films.loc[[row]])[0])}
            maps = [
                self.over(film, self.map(each.repeats[0], "grad_cam", row, target="true"), each.name)
                for each in candidates
            ]
            rows.append({"title": "", "cells": [film, *maps]})
        return rows

    def _methods(self) -> list[Panel]:
        rows, explained = [], self.study.explained
        shown = self.shown_classes if len(self.study.candidates) <= 4 else self.shown_classes[-1:]
        for target, _ in shown if len(explained) else []:
            row = explained.index[explained["target"] == target][0]
            film = self.film(row)
            for each in self.study.candidates:
                run = each.repeats[0]
                maps = [
                    self.over(film, self.map(run, method, row), METHOD_NAMES[method])
                    for method in methods_of(self.study, run)
                ]
                rows.append({"title": f"{each.name} {self._call(run, row)}", "cells": [film, *maps]})
        return rows

    def _twins(self) -> list[Panel]:
        rows = []
        for each in self.study.candidates:
            twins = next(iter(each.twins.values()), [])[:2]
            if self.study.given and twins[:1] != each.repeats:
                continue  # audited twins are shown once, under the first of them
            for method in methods_of(self.study, twins[0])[:2] if len(twins) == 2 else []:
                likeness = compare_twins(self.study, twins[0], twins[1], method)["rank_correlation"]
                correlations = pd.Series(likeness, twin_films(self.study, method).index).dropna()
                if correlations.empty:
                    continue
                film = self.film(row := _median_row(correlations))
                first, second = (
                    values / values.sum()
                    for values in (self.map(run, method, row, target="true") for run in twins)
                )
                cells = [
                    self.over(film, values, run.name)
                    for values, run in zip((first, second), twins, strict=True)
                ]
                difference = self.over(
                    film, (first - second) / max(first.max(), second.max()), "First less second", "difference"
                )
                title = f"{each.name}, {METHOD_NAMES[method]}: rank correlation {correlations[row]:.2f}"
                rows.append({"title": title, "cells": [film, *cells, difference]})
        return rows

    def _faulty_masks(self) -> list[Panel]:
        if self.lungs is None:
            return []
        faults = self.lungs.faults[self.lungs.faults != ""].iloc[:FAULTS_SHOWN]
        cells = [
            self.film(row, f"{self.study.films.test['film'][row]}: {faults[row]}") for row in faults.index
        ]
        return [{"title": "", "cells": cells}] if cells else []

    def _baseline(self) -> list[Panel]:
        if self.study.explained.empty:
            return []
        film = self.picture((baseline_image(self.study)[0, 0] * 255).round().byte().numpy())
        return [{"title": "", "cells": [film | {"caption": "The baseline"}]}]


def odd_panel(
    table: pd.DataFrame, pixels: np.ndarray, classes: tuple[str, ...], pictures: Pictures
) -> dict[str, Panel]:
    """A few films of each odd kind, if there are any."""
    odd = table[table["posture"] != ""].sort_values(["posture", "digest"]).groupby("posture").head(ODD_SHOWN)
    cells = [
        pictures.film(pixels[row], True) | {"caption": f"{posture.capitalize()}; {classes[target]}"}
        for row, posture, target in zip(odd.index, odd["posture"], odd["target"], strict=True)
    ]
    return {"odd": {"rows": [{"title": "", "cells": cells}]}} if cells else {}


def _median_row(values: pd.Series) -> Any:
    return values.sort_values().index[len(values) // 2]

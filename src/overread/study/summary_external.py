"""A candidate on the external films, as it stands in the results."""

from typing import Any

import pandas as pd

from overread.measures.intervals import Proportion, Resampling
from overread.study.abilities import has_grad_cam
from overread.study.context import Study
from overread.study.films import rarest_patients
from overread.study.focus import chance_focus
from overread.study.grid import Candidate
from overread.study.provenance import describe_films
from overread.study.summary_accuracy import summarise_accuracy, summarise_subgroups
from overread.study.summary_focus import summarise_focus


class ExternalResults:
    def __init__(self, external: Study) -> None:
        self.study, self.lungs = external, external.masks_of_tests()
        self.patients = Resampling(external.films.test["group"].to_numpy())
        self.chance = chance_focus(external, self.lungs) if self.lungs else pd.DataFrame()

    def describe(self) -> dict[str, Any]:
        films = self.study.films
        return describe_films(films.listing, films.classes, {"test": films.test}) | {
            "masks": self.lungs and self.lungs.source
        }

    def summarise(self, candidate: Candidate, own: dict[str, Proportion]) -> dict[str, Any]:
        """`own` holds the measures on the study's own test films."""
        accuracy, there = summarise_accuracy(self.study, candidate, self.patients)
        rates, focus = [name for name in there if name not in ("auc", "accuracy")], None
        if self.lungs and has_grad_cam(self.study, candidate.repeats[0]):
            focus = summarise_focus(self.study, self.lungs, self.chance, candidate, "grad_cam")[0]
        return accuracy | {
            "films": len(self.study.films.test),
            "patients": rarest_patients(self.study.films.test),
            "odd_films_scored": int((self.study.films.test["posture"] != "").sum()),
            "auc_drop": own["auc"].less(there["auc"]),
            "rates": {name: there[name].estimate() for name in rates},
            "rate_drops": {name: own[name].less(there[name]) for name in rates},
            "focus": focus,
            "subgroups": summarise_subgroups(self.study, candidate, self.patients),
        }

"""A candidate on the external films, as it stands in the results."""

from typing import Any

import numpy as np
import pandas as pd

from overread.measures.intervals import Resampling
from overread.study.abilities import has_grad_cam
from overread.study.context import Study
from overread.study.focus import chance_focus
from overread.study.grid import Candidate
from overread.study.lung_masks import masks_of_tests
from overread.study.provenance import describe_films
from overread.study.summary_accuracy import summarise_accuracy, summarise_subgroups
from overread.study.summary_focus import summarise_focus


class ExternalResults:
    def __init__(self, external: Study) -> None:
        self.study, self.lungs = external, masks_of_tests(external)
        self.patients = Resampling(external.films.test["group"].to_numpy())
        self.chance = chance_focus(external, self.lungs) if self.lungs else pd.DataFrame()

    def describe(self) -> dict[str, Any]:
        films = self.study.films
        return describe_films(films.listing, films.classes, {"test": films.test}) | {
            "masks": self.lungs and self.lungs.source
        }

    def summarise(
        self, candidate: Candidate, own_auc: np.ndarray, own_patients: Resampling
    ) -> dict[str, Any]:
        """`own_auc` holds the replicates on the study's own test films."""
        accuracy, replicates = summarise_accuracy(self.study, candidate, self.patients)
        focus = None
        if self.lungs and has_grad_cam(self.study, candidate.repeats[0]):
            focus = summarise_focus(self.study, self.lungs, self.chance, candidate, "grad_cam")[0]
        return accuracy | {
            "films": len(self.study.films.test),
            "auc_drop": own_patients.drop(own_auc, self.patients, replicates["auc"]),
            "focus": focus,
            "subgroups": summarise_subgroups(self.study, candidate, self.patients),
        }

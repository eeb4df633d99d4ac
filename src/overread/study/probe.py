"""The probe job: a run's logits on edited copies of some pairs of test films."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from overread.arrays import chunks
from overread.edits.handling import HANDLING
from overread.edits.regions import REGIONS, regions_of
from overread.edits.swap import blend, feathered, widened
from overread.measures.swap import Pairs, pair_films
from overread.progress import track
from overread.study.cohorts import Cohort
from overread.study.context import Study
from overread.study.evaluate import evaluation_key, logits_of
from overread.study.explainers import baseline_image, reference_films
from overread.study.films import identity
from overread.study.grid import Run
from overread.study.lung_masks import LungMasks
from overread.study.store import job_key
from overread.study.tails import Tails

UNEDITED, SWAP, LUNGS_ONLY, LUNGS_REMOVED = "unedited", "swap", "lungs only", "lungs removed"
DETAIL_EDITS = (*REGIONS, LUNGS_ONLY, LUNGS_REMOVED, *HANDLING)
EditLogits = dict[str, np.ndarray]  # by edit, [2, pairs, classes]: for film p, and for film q


class Probe:
    """`pairs` holds positions in the test films, and `detail` the first of them."""

    def __init__(self, study: Study, lungs: LungMasks) -> None:
        self.study, self.lungs, test = study, lungs, study.films.test
        usable = np.flatnonzero(lungs.faults == "")
        paired = pair_films(test["target"].to_numpy()[usable], test["group"].to_numpy()[usable])
        self.pairs = paired.among(usable)[: study.spec.probe.pairs]
        self.capped = len(self.pairs) < len(paired)
        self.detail = self.pairs[: study.spec.probe.detail_pairs]

    @cached_property
    def filler(self) -> Tensor:
        return baseline_image(self.study).to(self.study.device)

    def key(self, run: Run) -> str:
        return job_key(
            "probe",
            model=evaluation_key(self.study, run),
            masks=self.lungs.key,
            pairs=[self.pairs.p.tolist(), self.pairs.q.tolist(), len(self.detail)],
            filler=identity(reference_films(self.study)),
        )

    def logits(self, run: Run) -> EditLogits:
        with np.load(self.study.store[self.key(run)] / "logits.npz") as stored:
            return {UNEDITED: logits_of(self.study, run)[np.stack([self.pairs.p, self.pairs.q])], **stored}

    def edited(self, pairs: Pairs, detailed: bool) -> Iterator[tuple[str, Tensor]]:
        """Each edit's name, and its copies of the films p followed by those of the films q."""
        films = self.study.films.test.iloc[np.r_[pairs.p, pairs.q]]
        images, masks = self.study.images(films), torch.from_numpy(self.lungs.of(films)).to(self.study.device)
        partners, either = images.roll(len(pairs), 0), masks | masks.roll(len(pairs), 0)
        union = widened(either)
        yield SWAP, blend(images, partners, union)
        if detailed:
            places, own = regions_of(either), widened(masks)
            for place, region in enumerate(REGIONS):
                yield region, blend(partners, images, (1 - union) * feathered(places == place))
            yield LUNGS_ONLY, blend(images, self.filler, own)
            yield LUNGS_REMOVED, blend(images, self.filler, 1 - own)
            for name, handle in HANDLING.items():
                yield name, handle(images)


def probe_of(study: Study, lungs: LungMasks | None) -> Probe | None:
    probe = Probe(study, lungs) if lungs and study.spec.probe.pairs else None
    return probe if probe and len(probe.pairs) else None


def unprobed(study: Study) -> list[Run]:
    """It makes no masks, so a dry run may ask."""
    if not (study.mask_source.exists and study.spec.probe.pairs):
        return []
    if study.mask_source.key(study.films.test) not in study.store:
        return study.runs
    plan = probe_of(study, study.masks_of_tests())
    return [run for run in study.runs if plan and plan.key(run) not in study.store]


def probe(study: Study, runs: list[Run]) -> None:
    """One cohort's runs."""
    plan = probe_of(study, study.masks_of_tests())
    assert plan
    tails = Tails(Cohort(study, runs))
    batches = [
        (pairs[part], detailed)
        for pairs, detailed in ((plan.detail, True), (plan.pairs[len(plan.detail) :], False))
        for part in chunks(len(pairs), max(1, tails.batch_size // 2))
    ]
    logits: dict[Run, dict[str, list[Tensor]]] = {run: defaultdict(list) for run in runs}
    for pairs, detailed in track(batches, f"Probing {tails.name}"):
        for name, images in plan.edited(pairs, detailed):
            for tail, features in tails.features(images).items():
                logits[tail.run][name].append(tail.logits(features).unflatten(0, (2, -1)))
    for run, by_edit in logits.items():
        with study.store.writing(plan.key(run)) as folder:
            arrays = {name: torch.cat(parts, dim=1).numpy() for name, parts in by_edit.items()}
            np.savez(folder / "logits.npz", allow_pickle=False, **arrays)

"""Does it ignore what lies outside the lungs?"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from overread.checks import external, handling
from overread.checks.check import Check
from overread.checks.judging import FEWEST_PATIENTS, Grounds, in_doubt, more_patients, with_masks_in_doubt
from overread.edits.regions import REGIONS, regions_of
from overread.edits.swap import blend, feathered, widened
from overread.evidence.classifier import Candidate, Classifier
from overread.evidence.exam import Exam
from overread.evidence.explainers import median_film
from overread.evidence.pictures import Gallery
from overread.evidence.probes import PairBatch, Probe
from overread.films.masks import FEWEST_USABLE
from overread.measures.intervals import Estimate
from overread.measures.swap import exchanged, margins, share_of_total
from overread.runfolder.jobs import Task
from overread.runfolder.results import CandidateResults, Finding, Row, Rule, Status
from overread.runfolder.summaries import ProbeDetail, Probes, Record

SHORTCUT_SHARE, HARMLESS_SHARE = 0.05, 0.1  # fixed on the development part of bench/planted
RULE = Rule(
    question="Does it ignore what lies outside the lungs?",
    figure="Outside share",
    decides="always",
    rule="The lung swap gives the share of the gap between the classes that follows what lies outside "
    f"the lungs. A model fails when its whole interval is further than {SHORTCUT_SHARE} from 0, on "
    f"either side. Otherwise it passes when the whole interval is within {HARMLESS_SHARE} of 0. A "
    "candidate fails if most of its seeds do, and passes if most do and none fails. It needs "
    f"{FEWEST_PATIENTS} patients of each class, and a pass needs usable masks for {FEWEST_USABLE:.0%} "
    "of the films. A model that was trained with lung masks must also pass on external films. It "
    "cannot see a cue inside the lungs.",
)


def _exchange_region(place: int, batch: PairBatch) -> Tensor:
    return blend(
        batch.partners, batch.images, (1 - batch.union) * feathered(regions_of(batch.either) == place)
    )


SWAP = Probe("swap", lambda batch: blend(batch.images, batch.partners, batch.union))
LUNGS_ONLY = Probe("lungs only", lambda batch: blend(batch.images, batch.filler, widened(batch.masks)))
LUNGS_REMOVED = Probe(
    "lungs removed", lambda batch: blend(batch.images, batch.filler, 1 - widened(batch.masks))
)
DETAIL = [
    *(Probe(name, partial(_exchange_region, place)) for place, name in enumerate(REGIONS)),
    LUNGS_ONLY,
    LUNGS_REMOVED,
]


class Summary(Record):
    probes: Probes | None = None


def tasks(exam: Exam, candidate: Candidate) -> Iterator[Task]:
    if exam.masks and exam.probe.pairs:
        yield from (exam.probed(model, [SWAP], exam.probe.pairs) for model in candidate.models)
    if count := handling.detail_pairs(exam):
        yield from (exam.probed(model, DETAIL, count) for model in candidate.repeats)


def _was_probed(exam: Exam) -> bool:
    return bool(exam.masks and exam.probe.pairs and len(exam.pairs))


def _effects(exam: Exam, model: Classifier, probes: list[Probe], name: str, count: int) -> np.ndarray:
    """[2, pairs]: what the exchanged pixels are worth, and what the whole films are."""
    logits = exam.edited_logits(model, probes, count)
    s = margins(np.concatenate([logits[""], logits[name]]), exam.films.labels, exam.pairs[:count])
    return np.stack([exchanged(*s), s[0] - s[1]])


def measure(exam: Exam, candidate: Candidate) -> Summary:
    if not _was_probed(exam):
        return Summary()

    def share(models: list[Classifier], probes: list[Probe], name: str, count: int) -> Estimate:
        part, total = np.stack([_effects(exam, model, probes, name, count) for model in models], axis=1)
        return share_of_total(part, total, exam.pairs[:count].couple)

    detail, pairs = None, exam.pairs[: exam.probe.pairs]
    if count := handling.detail_pairs(exam):
        edited = handling.EditedFilms(exam, candidate, DETAIL)
        detail = ProbeDetail(
            films=len(edited.labels),
            couples=len(set(pairs[:count].couple)),
            regions={name: share(candidate.repeats, DETAIL, name, count) for name in REGIONS},
            auc=edited.auc(""),
            lungs_only_auc=edited.auc(LUNGS_ONLY.name),
            lungs_removed_auc=edited.auc(LUNGS_REMOVED.name),
            handling=handling.changes(exam, candidate),
        )
    probes = Probes(
        pairs=len(pairs),
        couples=len(set(pairs.couple)),
        capped=len(pairs) < len(exam.pairs),
        outside_share=share(candidate.repeats, [SWAP], SWAP.name, exam.probe.pairs),
        by_seed=[share([model], [SWAP], SWAP.name, exam.probe.pairs) for model in candidate.repeats],
        detail=detail,
    )
    return Summary(probes=probes)


def shortcut_status(share: Estimate, couples: int) -> Status:
    if couples < FEWEST_PATIENTS:
        return "inconclusive"
    # A negative share is a shortcut too: one whose cue runs the other way in these films.
    if share.low > SHORTCUT_SHARE or share.high < -SHORTCUT_SHARE:
        return "fail"
    return "pass" if share.low > -HARMLESS_SHARE and share.high < HARMLESS_SHARE else "inconclusive"


def judge(candidate: CandidateResults, grounds: Grounds) -> Finding:
    if candidate.probes is None:
        finding = Finding(status="not run", note="It needs usable lung masks, and probe.pairs above 0.")
    else:
        finding = _by_seed(candidate.probes)
    # A model that was taught to ignore the surroundings can still read a cue that reaches into the lungs.
    elsewhere = external.judge(candidate, grounds).status
    if grounds.learned_from_masks and finding.status in ("pass", "inconclusive") and elsewhere != "pass":
        note = "It was trained to pass this very test, so it must also hold up on external films."
        finding = in_doubt(
            finding, note, "Give films from another source with --external." if elsewhere == "not run" else ""
        )
    return with_masks_in_doubt(finding, grounds)


def _by_seed(probes: Probes) -> Finding:
    """A team deploys one model, and the error rates are those of one. So each seed is judged alone."""
    seeds = [shortcut_status(each, probes.couples) for each in probes.by_seed]
    failing, to_settle = seeds.count("fail"), ""
    status: Status = "fail" if 2 * failing > len(seeds) else "inconclusive"
    if 2 * seeds.count("pass") > len(seeds) and not failing:
        status = "pass"
    if status == "inconclusive":
        to_settle = "Raise probe.pairs." if probes.capped else more_patients(probes.couples)
    notes = [f"{failing} of {len(seeds)} seeds fail."] if failing and len(seeds) > 1 else []
    if probes.couples < FEWEST_PATIENTS:
        notes.append(f"There are only {probes.couples} pairs of patients.")
    elif math.isnan(probes.outside_share.value):
        notes.append(f"{'A seed' if len(seeds) > 1 else 'It'} does not separate the classes.")
    elif failing and probes.detail:
        sure = {
            name: abs(each.value)
            for name, each in probes.detail.regions.items()
            if each.low > 0 or each.high < 0
        }
        if sure:
            notes.append(f"The largest part is in the {max(sure, key=sure.__getitem__)}.")
    return Finding(
        status=status, estimate=probes.outside_share, chance=0, note=" ".join(notes), to_settle=to_settle
    )


def panels(gallery: Gallery, results: list[CandidateResults]) -> dict[str, list[Row]]:
    """The edits themselves, and the mean film with each region coloured by its share."""
    exam = gallery.exam
    if not (exam.masks and _was_probed(exam)):
        return {}
    batch = PairBatch(exam.films, exam.masks, exam.pairs[:1], median_film(exam.references.images()))
    films = [gallery.test_film(exam.films[each[:1]]) for each in (exam.pairs.p, exam.pairs.q)]
    shown = [
        (SWAP, 0, "The first's lungs, the second's surroundings"),
        (SWAP, 1, "The second's lungs, the first's surroundings"),
        (LUNGS_ONLY, 0, "Lungs only"),
        (LUNGS_REMOVED, 0, "Lungs removed"),
    ]
    edits = [
        films[side] | gallery.image(probe.edit(batch)[side]) | {"caption": caption}
        for probe, side, caption in shown
    ]
    found = {"edits": [Row(cells=films + edits)]}
    if count := handling.detail_pairs(exam):
        mean, cells = gallery.mean_film(exam.films[np.r_[exam.pairs.p[:count], exam.pairs.q[:count]]]), []
        lungs = torch.from_numpy(gallery.arrays[mean["outline"]][None])
        places, outside = regions_of(lungs)[0].numpy(), 1 - widened(lungs)[0, 0].numpy()
        for each in results:
            assert each.probes
            assert each.probes.detail
            shares = np.array([each.probes.detail.regions[region].value for region in REGIONS])
            largest = np.abs(shares).argmax()
            said = f"{REGIONS[largest]} {shares[largest]:.2f}" if np.isfinite(shares).all() else "undefined"
            cells.append(
                gallery.over(mean, np.nan_to_num(shares)[places] * outside, f"{each.name}: {said}", "shares")
            )
        found["regions"] = [Row(cells=cells)]
    return found


def swap_table(exam: Exam) -> pd.DataFrame | None:
    if not _was_probed(exam):
        return None
    names, pairs, tables = exam.films.table["film"].to_numpy(), exam.pairs[: exam.probe.pairs], []
    for model in exam.models:
        outside, total = _effects(exam, model, [SWAP], SWAP.name, exam.probe.pairs)
        tables.append(
            pd.DataFrame(
                {
                    "run": model.name,
                    "p": names[pairs.p],
                    "q": names[pairs.q],
                    "outside": outside,
                    "total": total,
                }
            )
        )
    return pd.concat(tables)


CHECK = Check("shortcut", tasks, measure, RULE, judge, panels, {"swap": swap_table})

"""What a score does on the films that have other findings."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from overread.data.findings import findings_in
from overread.data.listing import FINDING
from overread.data.metadata import FEWEST_HOLDERS
from overread.data.splits import FEWEST_PER_CLASS
from overread.evidence.performance import share_over_seeds
from overread.evidence.scores import Scores
from overread.measures.delong import auc
from overread.measures.intervals import TAIL, UNDEFINED, Estimate
from overread.measures.rates import rate
from overread.runfolder.summaries import OtherFinding, OtherFindings
from overread.sheets import key_of

SICK = "other disease"  # a column: 1, 0, or -1 where that is uncertain
MOST_NAMED = 30
NO_DISEASE = re.compile(r"device|drain|tube|catheter|pacemaker|support|\bline", re.IGNORECASE)


def other_labels(table: pd.DataFrame, finding: str) -> pd.DataFrame:
    """The columns that `Scores` takes. A label may be free text, so only one that many hold is named."""
    others = [name for name in findings_in(table) if key_of(name) != key_of(finding)]
    present = table[[FINDING + name for name in others]] == 1
    if not present.any(axis=None):
        return pd.DataFrame(index=table.index)
    diseases = table[[FINDING + name for name in others if not NO_DISEASE.search(name)]]
    sick = np.select([(diseases == 1).any(axis=1), (diseases == -1).any(axis=1)], [1, -1], 0)
    patients = pd.factorize(table["group"])[0]
    holders = pd.Series({name: len(np.unique(patients[has])) for name, has in present.items()})
    named = holders[holders >= FEWEST_HOLDERS].nlargest(MOST_NAMED).index
    return table[sorted(named)].assign(**{SICK: sick})


def other_findings_of(seeds: Sequence[Scores]) -> OtherFindings | None:
    first = seeds[0]
    if SICK not in first.table or not first.is_binary:
        return None
    has_it = first.targets == 1
    healthy, sick = (~has_it & (first.table[SICK].to_numpy() == code) for code in (0, 1))
    names = findings_in(first.table)
    others = []
    for name in names:
        codes = first.table[FINDING + name].to_numpy()
        has_other = codes == 1
        # A report that does not mention a finding seldom hides one, but one that doubts it may.
        lacks_other = ~has_other & (codes != -1)
        instead = has_other & ~has_it
        others.append(
            OtherFinding(
                name=name,
                patients=_patients(first, instead),
                raises=_auc(seeds, instead, healthy & lacks_other),
                against=_auc(seeds, has_it & lacks_other, instead, TAIL / len(names)),
                flagged=_flagged(seeds, instead),
            )
        )
    return OtherFindings(
        healthy_patients=_patients(first, healthy),
        sick_patients=_patients(first, sick),
        against_healthy=_auc(seeds, has_it, healthy),
        against_sick=_auc(seeds, has_it, sick),
        sickness_raises=_auc(seeds, sick, healthy),
        others=others,
        healthy_flagged=_flagged(seeds, healthy),
        sick_flagged=_flagged(seeds, sick),
    )


def _patients(scores: Scores, among: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(scores.patients[among])))


def _flagged(seeds: Sequence[Scores], among: np.ndarray) -> Estimate:
    first = seeds[0]
    if not first.has_calls or _patients(first, among) < FEWEST_PER_CLASS:
        return UNDEFINED
    return share_over_seeds(rate(each.held_out_calls[among] == 1, first.patients[among]) for each in seeds)


def _auc(seeds: Sequence[Scores], higher: np.ndarray, lower: np.ndarray, tail: float = TAIL) -> Estimate:
    """The chance that a film of the first kind outscores one of the second."""
    first = seeds[0]
    if first.kind == "calls" or min(_patients(first, higher), _patients(first, lower)) < FEWEST_PER_CLASS:
        return UNDEFINED
    among = np.flatnonzero(higher | lower)
    return share_over_seeds(
        auc(each.values[among, 0], higher[among], first.patients[among], tail) for each in seeds
    )

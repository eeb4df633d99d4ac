"""What a check is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import pandas as pd

from overread.checks.judging import Grounds
from overread.evidence.classifier import Candidate
from overread.evidence.exam import Exam
from overread.evidence.pictures import Gallery
from overread.runfolder.jobs import Task
from overread.runfolder.results import CandidateResults, Finding, Row, Rule
from overread.runfolder.summaries import Record


@dataclass(frozen=True)
class Check:
    """One subject, from measurement to finding. Every part but the key is optional."""

    key: str  # of its finding, and the name of its template in report/templates/checks
    # Every task whose result it reads. The runner runs them all first, so the estimate and Ray see them.
    tasks: Callable[[Exam, Candidate], Iterable[Task]] = lambda exam, candidate: ()
    # The summary, whose fields join the candidate's in results.json.
    measure: Callable[[Exam, Candidate], Record] = lambda exam, candidate: Record()
    rule: Rule | None = None
    judge: Callable[[CandidateResults, Grounds], Finding] | None = None
    # Rows of pictures, by the panel's name.
    panels: Callable[[Gallery, list[CandidateResults]], dict[str, list[Row]]] = lambda gallery, results: {}
    # Per-film tables by name. One that does not apply gives None.
    tables: dict[str, Callable[[Exam], pd.DataFrame | None]] = field(default_factory=dict)

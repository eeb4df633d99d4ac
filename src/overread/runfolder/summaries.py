"""What the checks measure of a candidate, as results.json stores it. A default is for older results."""

import math
from typing import Literal

from overread.measures.intervals import UNDEFINED, Estimate, Number
from overread.runfolder.probe_summaries import Probes
from overread.runfolder.record import Record

Confusions = list[list[list[int]]]  # by seed, true class and called class
ChosenBy = Literal["youden", "sensitivity", "local", "user", "weights", "default", "calls"]  # of a threshold
ScoreKind = Literal["log-odds", "probabilities", "scores", "calls"]
RequirementOutcome = Literal["met", "missed", "unsettled"]
Standing = Literal["left behind", "unsettled", "not behind", "untested"]  # of a subgroup


class TradeOff(Record):
    """What one threshold gives on the test films. The errors are per 1,000 films."""

    threshold: Number
    sensitivity: Number
    specificity: Number
    misses: Number
    false_flags: Number


class OperatingPoint(Record):
    thresholds: list[Number]  # by seed: a model's probability, or in a table's own scale
    sensitivity: Estimate
    specificity: Estimate
    ppv: Estimate
    npv: Estimate
    confusion: Confusions = []
    chosen_by: ChosenBy = "youden"
    target: float | None = None  # the sensitivity that was asked for
    bare: TradeOff | None = None  # of the first seed, at that target with no safety margin


class Unscored(Record):
    """The test films that the model gave no score."""

    per_class: list[int]
    sensitivity: Estimate  # with them as misses


class Requirement(Record):
    measure: str
    label: str = ""  # the class that it is about, past two classes
    at_least: float
    where: str = ""  # the prevalence that a predictive value is at, in words
    estimate: Estimate  # with one-sided 95% bounds
    outcome: RequirementOutcome
    to_settle: str = ""


class AtPrevalence(Record):
    prevalence: float
    ppv: Estimate
    npv: Estimate


class Mistake(Record):
    film: str
    label: str
    called: str
    probability: Number  # that the model gave the true label
    score: Number = math.nan  # of two classes, in the threshold's scale


class SampleGroup(Record):
    """Who was in the sample. The value is "" where it was not recorded."""

    field: str
    value: str
    per_class: list[int]  # films
    patients: int = 0


class Gap(Record):
    """A subgroup's figure less that of the others, with an interval that allows for the number of groups."""

    measure: str
    own: Number
    others: Number
    difference: Estimate
    patients: int  # of the subgroup, that its figure rests on
    who: str  # those patients, in words
    counts_unscored: bool = False  # as errors


class Subgroup(SampleGroup):
    auc: Estimate
    sensitivity: Estimate = UNDEFINED
    specificity: Estimate = UNDEFINED
    ppv: Estimate = UNDEFINED
    npv: Estimate = UNDEFINED
    patients_per_class: list[int] = []
    unscored: int = 0  # further films, which its figures leave out
    standing: Standing = "untested"
    gap: Gap | None = None  # the worst, if it is left behind or unsettled


class Accuracy(Record):
    accuracy: Estimate
    auc: Estimate
    pr_auc: Estimate
    recall: dict[str, Estimate]
    calibration_error: Estimate
    confusion: Confusions
    reliability: dict[str, list[Number]]
    roc: list[list[list[float]]] | None
    operating_point: OperatingPoint | None
    specificity_at_90: Estimate = UNDEFINED  # per cent sensitivity
    at_prevalence: AtPrevalence | None = None
    scores: list[list[float]] = []  # by class, the share of its films in each twentieth of probability
    mistakes: list[Mistake] = []  # of the first seed
    other_thresholds: list[TradeOff] = []  # of the first seed
    unscored: Unscored | None = None


class Suspect(Record):
    field: str
    value: str  # the one that scores higher
    follows: Estimate
    patients: int
    balanced_auc: Estimate


class OtherFinding(Record):
    name: str
    patients: int  # who have it, and not the finding that is scored
    raises: Estimate  # the AUC of their films against the healthy
    against: Estimate  # that of the films with the scored finding and not this one, against theirs
    flagged: Estimate = UNDEFINED  # the share of their films that is called positive


class OtherFindings(Record):
    """The healthy have no finding, and the sick have another disease but not the one that is scored."""

    healthy_patients: int
    sick_patients: int
    against_healthy: Estimate
    against_sick: Estimate
    sickness_raises: Estimate  # the AUC of the sick against the healthy
    others: list[OtherFinding]
    # The shares of their films that are called positive, if there is a threshold.
    healthy_flagged: Estimate = UNDEFINED
    sick_flagged: Estimate = UNDEFINED


class Lead(Record):
    """The rates are on the patients who had no part in finding it."""

    label: str
    alike_in: str
    patients: int
    wrong: Estimate
    others_wrong: Estimate
    films: list[str]  # of the group, that were called wrongly
    others: list[str]


class FocusMeans(Record):
    """`flat`, `blob` and `other_film` hold the same three measures for maps that know nothing of the film."""

    iolar: Estimate
    lung_share: Estimate
    lift: Estimate
    flat: dict[str, Number]
    blob: dict[str, Number]
    other_film: dict[str, Number]
    share_over_other_film: Estimate
    median_iolar: Number


class Focus(FocusMeans):
    by_class: dict[str, FocusMeans]
    maps: int
    scored: int
    patients: int = 0
    empty_maps: int
    infinite_iolar: int


class BoxScore(Record):
    own: Estimate
    flat: Number
    blob: Number
    other_film: Number


class Boxes(Record):
    films: int
    maps: int
    scored: int
    share: BoxScore
    pointing: BoxScore


class External(Accuracy):
    subgroups: list[Subgroup] = []
    films: int
    patients: int = 0
    odd_films_scored: int = 0
    auc_drop: Estimate
    rates: dict[str, Estimate] = {}
    rate_drops: dict[str, Estimate] = {}
    focus: Focus | None = None
    probes: Probes | None = None


class Mean(Record):
    mean: Number
    maps: int


class Residuals(Record):
    median: Number
    largest: Number
    made: int = 0
    withheld: int = 0  # as they did not add up. The two figures are of the rest


Quality = dict[str, Mean | Residuals | None]  # by measure


class MethodAgreement(Record):
    first: str
    second: str
    rank_correlation: Estimate
    other_film_rank_correlation: Estimate
    ssim: Estimate
    other_film_ssim: Estimate
    top_overlap: Estimate
    other_film_top_overlap: Estimate


class Explanations(Record):
    methods: list[str] = []
    deep_shap_lacks: str = ""  # the operation without a rule, where GradientSHAP stands in
    refusals: dict[str, str] = {}  # by method, why it cannot run
    quality: dict[str, Quality] = {}
    method_agreement: list[MethodAgreement] = []


class TwinPair(Record):
    first: str
    second: str
    films: int
    accuracy: Number
    separability: Number
    p: Number


class Consistency(Record):
    variation: str
    method: str
    twins: int
    films: int
    films_drawn: int
    patients: int = 0
    consistency: Number
    null_consistency: Number
    published_consistency: Number
    pairs: list[TwinPair]
    rank_correlation: Estimate
    other_film_rank_correlation: Number
    ssim: Estimate
    other_film_ssim: Number
    top_overlap: Estimate
    other_film_top_overlap: Number
    agreement_beyond_chance: Estimate = UNDEFINED


class Twins(Record):
    consistency: list[Consistency] = []
    svcca: dict[str, dict[str, list[Number]]] = {}  # by variation and layer, and then by epoch

"""Commands that repeat a study or follow from it, with placeholders for its paths."""

import shlex

from overread.evidence.classifier import Classifier
from overread.evidence.exam import Exam
from overread.models.catalogue import has_stages
from overread.runfolder.results import CandidateResults
from overread.study.inputs import Inputs
from overread.study.reproductions import paper_of
from overread.study.spec import Table, as_assignments

CAPS = ("validation_films", "test_films")


def repeat_command(inputs: Inputs) -> str:
    return _command(inputs, inputs.spec.changes)


def next_commands(
    inputs: Inputs, exam: Exam, leader: str | None, results: list[CandidateResults]
) -> dict[str, str]:
    """How to train the leading recipe on all the films, if it had fewer, and how to try swap training."""
    spec = inputs.spec
    commands: dict[str, str] = {}
    if inputs.folder.kind == "audit":
        return commands
    for each in exam.candidates:
        if each.name == leader and len(each.first.origin.films or ()) < len(inputs.films.train):
            commands["command"] = _full_training_command(inputs, each.first)
    cheating = any(each.findings["shortcut"].cause == "outside" for each in results)
    if cheating and all(map(has_stages, spec.arch)) and "swap" not in spec.remedy:
        commands["remedy_command"] = _command(inputs, spec.changes | {"remedy": [*spec.remedy, "swap"]})
    return commands


def _full_training_command(inputs: Inputs, model: Classifier) -> str:
    """The model's recipe, unchanged but for its films."""
    spec = inputs.spec
    arch = max((each for each in spec.arch if model.name.startswith(f"{each}-")), key=len)
    changes = {key: value for key, value in spec.changes.items() if key != "seeds_for"}
    training = {
        key: {name: each for name, each in value.items() if name != "films"}
        if isinstance(value, dict)
        else value
        for key, value in changes.get("training", {}).items()
        if key == arch or key not in spec.arch
    }
    data = {key: value for key, value in changes.get("data", {}).items() if key not in CAPS}
    data |= {key: "all" for key in CAPS if getattr(spec.data, key) != "all"}
    chosen: Table = {"arch": arch, "depth": model.origin.depth, "seeds": 1}
    if spec.remedy != ["none"]:
        chosen["remedy"] = model.origin.remedy
    return _command(inputs, changes | chosen | {"training": training | {"films": "all"}, "data": data})


def _command(inputs: Inputs, changes: Table) -> str:
    spec = inputs.spec
    if inputs.folder.kind == "audit":
        words = ["audit", "CHECKPOINTS", "--data", "DATA", "--out", "DIR"]
    elif paper := paper_of(spec):
        words = ["reproduce", paper, "DATA", "--out", "DIR", "--preset", spec.preset.split("-")[-1]]
    else:
        words = ["study", "DATA", "--out", "DIR", "--preset", spec.preset]
    if inputs.sources.masks:
        words += ["--masks", "MASKS"]
    if inputs.sources.external:
        words += ["--external", "EXTERNAL"]
    words += inputs.sources.own_code
    flags = ("arch", "seeds", "depth", "remedy") if words[0] == "study" else ("arch", "seeds")
    for assignment in as_assignments(changes):
        key, _, value = assignment.partition("=")
        words += [f"--{key}", value] if key in flags else ["--set", assignment]
    return shlex.join(["overread", *words])

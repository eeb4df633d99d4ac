"""Commands that repeat a study or follow from it, with placeholders for its paths."""

import shlex
from typing import Any

from overread.models.catalogue import has_stages
from overread.study.context import Study
from overread.study.grid import Candidate
from overread.study.reproductions import paper_of
from overread.study.spec import Table, as_assignments


def repeat_command(study: Study) -> str:
    return _command(study, study.spec.changes)


def next_commands(study: Study, chosen: str | None, summaries: list[dict[str, Any]]) -> dict[str, str | None]:
    """How to train the chosen recipe on all the films or, failing one, how to try swap training."""
    candidate = next((each for each in study.candidates if each.name == chosen and not study.given), None)
    cheating = any(each["findings"]["shortcut"].status == "fail" for each in summaries)
    curable = cheating and not study.given and all(map(has_stages, study.spec.arch))
    if candidate and len(study.films.training(candidate.repeats[0].recipe.films)) == len(study.films.train):
        candidate = None  # it has them all already, so the command would train nothing
    remedies = {"remedy": [*study.spec.remedy, "swap"]}
    return {
        "command": _full_training_command(study, candidate) if candidate else None,
        "remedy_command": _command(study, study.spec.changes | remedies)
        if curable and "swap" not in study.spec.remedy
        else None,
    }


def _full_training_command(study: Study, candidate: Candidate) -> str:
    """The candidate's recipe, unchanged but for its films."""
    changes = {key: value for key, value in study.spec.changes.items() if key != "seeds_for"}
    training = {
        key: {name: each for name, each in value.items() if name != "films"}
        if isinstance(value, dict)
        else value
        for key, value in changes.get("training", {}).items()
        if key == candidate.arch or key not in study.spec.arch
    }
    data = {key: value for key, value in changes.get("data", {}).items() if not key.endswith("_films")}
    data |= {
        key: "all" for key in ("validation_films", "test_films") if getattr(study.spec.data, key) != "all"
    }
    chosen: Table = {"arch": candidate.arch, "depth": candidate.depth, "seeds": 1}
    if study.spec.remedy != ["none"]:
        chosen["remedy"] = candidate.repeats[0].remedy
    return _command(study, changes | chosen | {"training": training | {"films": "all"}, "data": data})


def _command(study: Study, changes: Table) -> str:
    words = ["overread", "study", "DATA", "--out", "DIR", "--preset", study.spec.preset]
    if paper := paper_of(study.spec):
        words = [
            "overread",
            "reproduce",
            paper,
            "DATA",
            "--out",
            "DIR",
            "--preset",
            study.spec.preset.split("-")[-1],
        ]
    if study.given:
        words = ["overread", "audit", "CHECKPOINTS", "--data", "DATA", "--out", "DIR"]
    words += ["--masks", "MASKS"] * bool(study.masks) + ["--external", "EXTERNAL"] * bool(study.external)
    for assignment in as_assignments(changes):
        key, _, value = assignment.partition("=")
        words += (
            [f"--{key}", value]
            if key in ("arch", "seeds") or (key in ("depth", "remedy") and words[1] == "study")
            else ["--set", assignment]
        )
    return shlex.join(words)

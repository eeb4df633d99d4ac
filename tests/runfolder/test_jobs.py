"""A job's key follows every one of its arguments."""

import pkgutil
from dataclasses import fields, is_dataclass, replace
from importlib import import_module

import numpy as np
import pytest
import torch
from pydantic import BaseModel

import overread
from overread.classifier.cards import Card
from overread.classifier.classifiers import Classifier
from overread.data.listing import Listing
from overread.evidence.explainers import Explainer, GradCam, Rollout
from overread.evidence.maps import Maps
from overread.evidence.predictions import ScoredClassifier
from overread.evidence.probes import Probe
from overread.films.decoding import decoding
from overread.films.film_set import FilmSet
from overread.films.masks import MaskFiles, Masks
from overread.runfolder.folder import RunFolder
from overread.runfolder.jobs import Job, Store, Task, job, run_call, stages
from overread.runtime import Runtime
from overread.settings.spec import load_spec
from overread.training.grid import Run
from overread.training.remedies import Remedy
from overread.workflows.steps.sources import Sources
from overread.workflows.study import plan_study


def alterations(value):
    """Copies of an argument that differ in one thing each."""
    match value:
        case FilmSet() | Listing():
            names = {"digest"} if isinstance(value, Listing) else {"digest", "content", "target", "group"}
            for name in names & set(value.table):
                yield replace(value, table=value.table.assign(**{name: value.table[name] * 2}))
            yield replace(value, table=value.table.iloc[1:])
            yield replace(value, table=value.table.iloc[::-1])
        case Runtime():
            yield replace(value, device=torch.device("meta"))
        case Task():
            yield replace(value, key="another")
        case Classifier():
            yield replace(value, fingerprint="another")
        case Maps() | Masks():
            yield from changing(value, ["task", "films"])
        case ScoredClassifier():
            yield from changing(value, ["predictions", "validated", "causes", "validation"])
        case MaskFiles():
            yield from changing(value, ["files"])
        case Probe() | Remedy():
            yield from changing(value, ["name", "version"])
        case Run():
            yield from changing(value, ["depth", "recipe", "seed", "order", "remedy"])
            yield replace(value, blueprint=value.blueprint.model_copy(update={"dropout": 0.123}))
        case Explainer():
            yield Rollout() if isinstance(value, GradCam) else GradCam()
            yield from changing(value, [each.name for each in fields(value)])
        case BaseModel():  # a recipe, whose cap on the films reaches its job as the films themselves
            for name, each in value:
                if name != "films":
                    yield value.model_copy(update={name: next(alterations(each))})
        case _ if is_dataclass(value):
            yield from changing(value, [each.name for each in fields(value)])
        case tuple():
            yield from ((each, *value[1:]) for each in alterations(value[0]))
        case dict():
            yield value | {"another": 1}
        case list():
            yield value[::-1]
        case bool():
            yield not value
        case int() | float() | np.ndarray():
            yield value + 1
        case str() | None:
            yield f"{value}!"


def changing(value, names):
    return (replace(value, **{name: each}) for name in names for each in alterations(getattr(value, name)))


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
def test_altering_any_argument_of_any_job_changes_its_key(phantoms, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")  # as every module is imported
    flags = {"depth": "frozen", "seeds": 2, "remedy": "swap,consensus", "training": {"svcca": True}}
    flags["probe"] = {"region": "thorax"}
    flags["explain"] = {"quality_films": 2, "explanation_accuracy": True}
    spec = load_spec(config=phantoms / "tiny.toml", flags=flags)
    plan = plan_study(spec, Sources(phantoms / "films", phantoms / "masks"), RunFolder(tmp_path))
    tasks = [call[-1] for calls in stages(plan.tasks) for call in calls]
    tasks.append(decoding(plan.exam.store, plan.inputs.listed, spec.framing))
    jobs = {
        each.name: each
        for module in pkgutil.walk_packages(overread.__path__, "overread.")
        if module.name != "overread.__main__"
        for each in vars(import_module(module.name)).values()
        if isinstance(each, Job)
    }
    tasks.append(jobs["prior"](plan.exam.store, plan.exam.models[0].task, np.zeros(2)))
    tasks.append(jobs["calibrate"](plan.exam.store, plan.exam.models[0].task, np.zeros(2)))
    tasks.append(jobs["calibrate-findings"](plan.exam.store, plan.exam.models[0].task, np.zeros(2)))
    head = plan.exam.models[0]
    findings = [head.config.for_finding(("well", name)) for name in head.config.output.names]
    tasks.append(jobs["head"](plan.exam.store, head, plan.exam.films, True, findings))
    tasks.append(jobs["finding"](plan.exam.store, tasks[-1], plan.exam.films, 0))
    card = Card(
        classes=("a", "b"),
        threshold=0.5,
        objections=["a", "b"],
        profile=None,
        feeding={"a": 1},
        witness=[1, 2],
    )
    tasks.append(jobs["card"](plan.exam.store, plan.exam.models[0].task, card))
    assert {task.job.name for task in tasks} == set(jobs)

    for task in {task.job: task for task in tasks}.values():
        assert task.job(task.store, *task.arguments).key == task.key
        assert replace(task.job, version=task.job.version + 1)(task.store, *task.arguments).key != task.key
        for place, argument in enumerate(task.arguments):
            others = list(alterations(argument))
            assert others, (task.job.name, place)
            for other in others:
                arguments = [*task.arguments[:place], other, *task.arguments[place + 1 :]]
                assert task.job(task.store, *arguments).key != task.key, (task.job.name, place, other)


@job("add", version=1)
def add(out, first, second):
    (out / "begun").touch()
    with (out.parent / "calls").open("a") as calls:
        calls.write(f"{out.name.partition('-')[0]} ")
    numbers = [
        int((each.folder / "sum").read_text()) if isinstance(each, Task) else each for each in (first, second)
    ]
    (out / "sum").write_text(str(sum(numbers)))


def test_tasks_run_after_what_they_need_and_only_once(tmp_path):
    store = Store(tmp_path, tmp_path)
    three = add(store, 1, 2)
    last = replace(add, name="again")(store, three, three)
    for calls in stages([last, three]):
        for call in calls:
            run_call(call)
    last.ensure()
    assert (last.folder / "sum").read_text() == "6"
    assert (tmp_path / "calls").read_text() == "add again "
    assert stages([last, three]) == []


def test_a_job_that_fails_stores_nothing(tmp_path):
    task = add(Store(tmp_path, tmp_path), 1, "two")
    with pytest.raises(TypeError):
        task.ensure()
    assert [path.name for path in tmp_path.iterdir()] == ["calls"]

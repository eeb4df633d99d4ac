"""`overread audit`: an examination of the user's own models."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from overread.devices import choose_device
from overread.errors import InputError
from overread.evidence.classifier import Candidate, Classifier
from overread.films.splitting import were_seen
from overread.models.weights import Provenance
from overread.runfolder.folder import RunFolder
from overread.study.expected import confirm_predictions, require_varied_outputs
from overread.study.given_models import adapted, as_classifier
from overread.study.inputs import Inputs, Sources
from overread.study.model_sources import GivenModel
from overread.study.runner import Plan, announce, examine
from overread.study.spec import Spec


def run_audit(
    spec: Spec, sources: Sources, folder: RunFolder, given: Sequence[GivenModel], expect: Path | None
) -> None:
    if spec.remedy != ["none"]:
        raise InputError("A remedy is a way to train, so it belongs to `overread study`.")
    files, pictures = zip(*((each.provenance.seen, each.provenance.pictures) for each in given), strict=True)
    inputs = Inputs(
        spec, sources, folder, Provenance(frozenset().union(*files), frozenset().union(*pictures))
    )
    ready, device = adapted(given, spec, inputs.films.classes), choose_device(spec.device)

    inputs.decode()
    films = inputs.films
    models = [as_classifier(each, place, films, device) for place, each in enumerate(ready, start=1)]
    plan = Plan(
        inputs, inputs.exam(_candidates(models), films.train), films.train[:0], doubt=_doubt(inputs, given)
    )
    announce(plan)
    if expect:
        plan = replace(plan, expected=confirm_predictions(models, films.set_of(films.listing.table), expect))
    else:  # a model of a rare finding may rightly stay near zero, which its owner's predictions can show
        require_varied_outputs(models, films.test)
        if any(each.blueprint is None for each in given):
            plan = replace(plan, caveat="Its preprocessing is not confirmed by --expect.")
    folder.write_results(examine(plan))


def _candidates(models: list[Classifier]) -> list[Candidate]:
    """Each model is judged alone. Those with the same layers are also one another's twins."""
    shapes = {
        model: [(name, each.shape) for name, each in model.load().state_dict().items()] for model in models
    }
    return [
        Candidate(
            model.name, [model], {"checkpoint": [each for each in models if shapes[each] == shapes[model]]}
        )
        for model in models
    ]


def _doubt(inputs: Inputs, given: Sequence[GivenModel]) -> tuple[str, str] | None:
    """Why the models may have seen the test films, and what would settle that."""
    films, table = inputs.films, inputs.films.source.table
    if films.test.table["group"].isin(films.listing.table.query("split != 'test'")["group"]).any():
        note = "Some test patients or pictures are also in another split, so the model may have seen them."
        return note, "Take them out of the test split."
    # Weights without pictures know their films only while those are the very files.
    known = all(each.provenance.pictures or were_seen(table, each.provenance).any() for each in given)
    if known or inputs.spec.data.held_out or (table["split"] == "test").any():
        return None
    note = "The data has no test split, so the model may have seen these films."
    return note, "If it saw neither them nor their patients, give --held-out."

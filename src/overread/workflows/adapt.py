"""`overread train --from`: a trained model's threshold, calibration and last layer, refitted to one site."""

import filecmp
from pathlib import Path
from tempfile import TemporaryDirectory

from overread import __version__
from overread.adapting.findings import Goal, adapt_finding
from overread.adapting.last_layer import LastLayer
from overread.adapting.local_films import LocalFilms, TooFewPatientsError, local_films
from overread.calling.outputs import Output, outputs_asked
from overread.classifier.cards import Card, cards_for
from overread.classifier.config import PartialConfig
from overread.classifier.loaded import LoadedModel, LoadOptions
from overread.classifier.loaders.table import load_path
from overread.data.splits import SEEN_DIGITS
from overread.errors import InputError
from overread.films.decoding import decoded, is_decoded
from overread.films.film_set import FilmSet
from overread.models.weights import is_study_weights, load_model, save_model, save_with_card
from overread.runfolder.adaptation import Adaptation
from overread.runfolder.folder import RunFolder
from overread.runfolder.weights import publish_weights
from overread.runtime import Runtime
from overread.settings.spec import Spec, load_spec, merge
from overread.workflows.steps.sources import Sources

SENSITIVITY = 0.9  # unless the user gives one
# In place of a reader's error, which may name files.
UNREADABLE = "The data gives no usable labels for it. Give it alone as --finding to see why."


def run_adapt(
    start: Path, spec: Spec, sources: Sources, folder: RunFolder, dry_run: bool = False
) -> Adaptation | None:
    """The caller holds the folder. A dry run checks the model and the films, and writes nothing."""
    weights = _weights_in(start)
    model = load_path(weights, LoadOptions())
    is_multilabel = model.stated.task == "multilabel"
    asked = PartialConfig(finding=spec.data.finding if is_multilabel else None)
    outputs = outputs_asked(model, asked, list(model.cards), None).outputs
    if len(outputs[0].classes) > 2:
        raise InputError(f"{start} chooses among {len(outputs[0].classes)} classes, so it has no threshold.")
    layer = LastLayer(str(start), model.module, outputs[0].config.input, Runtime.named(spec.device))
    operating = spec.operating
    target = operating.sensitivity or operating.requirements.get("sensitivity", SENSITIVITY)

    usable = []
    errors = {}
    for output in outputs:
        try:
            usable.append((output, _films_for(output, model, spec, sources, folder, target, dry_run)))
        except InputError as error:
            if len(outputs) == 1:
                raise
            errors[output.finding] = error
    if not usable:
        raise InputError("\n".join(f"{finding}: {error}" for finding, error in errors.items()))
    if dry_run:
        return None

    goal = Goal(target, operating.prevalence)
    adapted = [adapt_finding(layer, each.config, each.card, films, goal) for each, films in usable]
    new_cards = [card for _, card in adapted]
    cards = [next(iter(cards_for(old.finding, new_cards)), old) for old in model.cards] or new_cards
    folder.withdraw_results()
    _write_weights(folder, weights, model, layer, cards, [films.fitted for _, films in usable])
    adaptation = Adaptation(
        version=__version__,
        target_sensitivity=target,
        findings=[results for results, _ in adapted],
        not_adapted={
            finding: str(error) if isinstance(error, TooFewPatientsError) else UNREADABLE
            for finding, error in errors.items()
        },
    )
    folder.write_results(adaptation)
    return adaptation


def _weights_in(start: Path) -> Path:
    weights = RunFolder(start).model if start.is_dir() else start
    if not (weights.is_file() and is_study_weights(weights)):
        raise InputError(
            f"--from takes the folder or the weights of `overread train`, and {start} is neither. To set "
            "another model's threshold on these films, audit it with --sensitivity 0.9, and give that folder "
            "to predict as --audit."
        )
    return weights


def _films_for(
    output: Output,
    model: LoadedModel,
    spec: Spec,
    sources: Sources,
    folder: RunFolder,
    target: float,
    dry_run: bool,
) -> LocalFilms:
    """They are screened as the model's own were."""
    flags = merge(output.card.settings if output.card else {}, spec.changes)
    if model.stated.task == "multilabel":
        flags = merge(flags, {"data": {"finding": output.finding}})
    settings = load_spec("audit", flags=flags).data
    listing = sources.listing(settings)
    framing = output.config.input.framing(None)
    pixels_file = Path()
    if not dry_run or is_decoded(folder.store(), listing, framing, settings.skip_unreadable):
        listing, pixels_file = decoded(folder.store(), listing, framing, settings.skip_unreadable)
    return local_films(listing, pixels_file, output.classes, model.provenance, settings, target)


def _write_weights(
    folder: RunFolder,
    old_weights: Path,
    model: LoadedModel,
    layer: LastLayer,
    cards: list[Card],
    fitted: list[FilmSet],
) -> None:
    """The local films join those that it learned from, so that no later audit scores them."""
    old = model.provenance
    seen = old.seen.union(*(each.table["digest"].str[:SEEN_DIGITS] for each in fitted))
    # Weights that have any pictures are taken to know all of theirs.
    pictures = old.pictures and old.pictures.union(*(each.table["picture_hash"] for each in fitted)) - {""}
    _, blueprint = load_model(old_weights)
    stored = [card.model_dump_json(by_alias=True) for card in cards]
    with TemporaryDirectory(dir=folder.root) as scratch:
        bare = Path(scratch) / "bare"
        new = Path(scratch) / "new"
        save_model(layer.network, blueprint, bare, seen, pictures, old.remedy)
        save_with_card(bare, new, f"[{','.join(stored)}]" if blueprint.multilabel else stored[0])
        if not (folder.model.exists() and filecmp.cmp(folder.model, new, shallow=False)):
            publish_weights(folder, {folder.model: new})

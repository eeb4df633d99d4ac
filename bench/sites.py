"""A trained model at other sites and in other software: sites.py MODEL FILMS OUT [export|warnings|adapt]...

FILMS holds kermany/, kermany-originals/, nih/, nih-reversed/, rsna/, hannover/ and dicom/. MODEL is the
folder of `overread train FILMS/kermany`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from scipy.special import expit

import overread as ov
from overread.adapting.last_layer import LastLayer
from overread.adapting.local_films import local_films
from overread.adapting.refit import cross_validated, is_no_worse, refit
from overread.classifier.loaded import LoadOptions
from overread.classifier.loaders.table import load_path
from overread.data.framing import Framing
from overread.data.sources import list_films
from overread.evidence.appearance import PROFILED, profile_of_traits
from overread.films.decoding import decoded
from overread.films.masks import found_lungs
from overread.measures.traits import traits
from overread.runfolder.folder import RunFolder
from overread.runtime import Runtime
from overread.settings.films import SourceSettings

TARGET = 0.9
SITES = {  # labelled films, and how to read them
    "Kermany": ("kermany/train", {}),
    "RSNA": ("rsna/opacity.csv", {}),
    "NIH, reversed": ("nih-reversed/labels.csv", {}),
}
FOLDERS = ("kermany/test", "nih", "nih-reversed", "hannover")


def export(model, root, out):
    """ONNX Runtime alone, beside `predict`."""
    written = ov.export(model, out / "model.onnx", progress=False)
    session = onnxruntime.InferenceSession(out / "model.onnx")
    ((finding, threshold),) = json.loads(session.get_modelmeta().custom_metadata_map["thresholds"]).items()
    print("| Films | Count | Largest difference | Calls that differ |\n|---|---|---|---|")
    for folder in ("kermany-originals", "dicom", "kermany/test", "hannover"):
        ours = ov.predict(model, root / folder, progress=False).dropna(subset="probability")
        rows = [session.run(None, {"films": ov.read_image(each)[None, None]})[0][0] for each in ours["path"]]
        theirs = np.array(rows)[:, written["names"].index(finding)]
        differing = ((theirs >= threshold) != (ours["call"] == finding)).sum()
        print(f"| {folder} | {len(ours)} | {np.abs(theirs - ours['probability']).max():.1g} | {differing} |")


def warnings(model, root, out):
    """How often batches of 8, 20 and 48 films are told from a profile of 100 others."""
    draws = np.random.default_rng(1)

    def described(paths):
        paths = draws.permutation(paths)[:500]
        pixels = np.stack([Framing(128).film(ov.read_image(each)) for each in paths])
        return traits(pixels, found_lungs(pixels)).set_axis(paths)

    def labelled(site):
        data, reading = SITES[site]
        listing = list_films(root / data, SourceSettings(**reading))
        paths = [str(listing.root / each) for each in listing.table["path"]]
        return described(paths), pd.Series(
            listing.table["label"].str.casefold().to_numpy() != "normal", paths
        )

    others = {name: described(sorted(map(str, (root / name).rglob("*.[jp][pn]*g")))) for name in FOLDERS}
    print("| Threshold set on | New films | 8 | 20 | 48 |\n|---|---|---|---|---|")
    for site in ("Kermany", "RSNA"):
        own, sick = labelled(site)
        sick = sick[own.index]
        batches = {"its other films": own, "its well alone": own[~sick], "its sick alone": own[sick]} | others
        used = [own.sample(PROFILED, random_state=draws) for _ in range(100)]
        references = [(each.index, profile_of_traits(each, sick[each.index].to_numpy())) for each in used]
        for name, pool in batches.items():
            rates = []
            for size in (8, 20, 48):
                warned = []
                for paths, reference in references:
                    batch = pool.drop(paths, errors="ignore").sample(size, random_state=draws)
                    warned.append(bool(profile_of_traits(batch).unlike(reference)))
                rates.append(f"{np.mean(warned):.0%}")
            print(f"| {site} | {name} | {' | '.join(rates)} |", flush=True)


def adapt(model, root, out):
    """Draws of local patients, with one film each. Every other patient's films are the test."""
    loaded = load_path(model, LoadOptions())
    config = loaded.cards[0].config
    old = config.decision.threshold
    layer = LastLayer("model", loaded.module, config.input, Runtime.named("cpu"))
    draws = np.random.default_rng(0)
    print(
        "| Site | Films | Draws | Target met | Sensitivity | Specificity | AUC | Kept | New last layer |"
        "\n|---|---|---|---|---|---|---|---|---|"
    )
    for site, (data, reading) in (SITES | {"Kermany": ("kermany/test", {})}).items():
        settings = SourceSettings(**reading)
        listing = list_films(root / data, settings)
        listing, pixels = decoded(RunFolder(out).store(), listing, config.input.framing(None), False)
        listing = listing.with_table(listing.table.assign(split=""))
        local = local_films(listing, pixels, config.decision.classes, loaded.provenance, settings, TARGET)
        films = layer.scored(local.fitted, config)
        before = _figures(films, films.scores, old)
        print(f"| {site}, at {expit(old):.2f} | 0 of {len(films.scores)} | | | {_shown(before)} | | |")
        for count, repeats in ((40, 500), (200, 20)):
            rows = [_one_draw(films, old, count, draws) for _ in range(repeats)]
            *figures, kept, new_layer = np.mean(rows, axis=0)
            met = np.mean([row[0] >= TARGET for row in rows])
            cells = f"{count} | {repeats} | {met:.0%} | {_shown(figures)} | {kept:.0%} | {new_layer:.0%}"
            print(f"| {site} | {cells} |", flush=True)


def _one_draw(films, old, count, draws):
    order = draws.permutation(len(films.scores))
    order = order[np.sort(np.unique(films.patients[order], return_index=True)[1])]
    chosen = np.concatenate([order[films.positive[order] == each][: count // 2] for each in (False, True)])
    local = films[chosen]
    others = films[~np.isin(films.patients, local.patients)]
    if is_no_worse(local, old, cross_validated(local, TARGET)[1], TARGET):
        return [*_figures(others, others.scores, old), True, False]
    fitted = refit(local, TARGET)
    return [*_figures(others, fitted.scores(others), fitted.threshold), False, fitted.weights is not None]


def _figures(films, scores, threshold):
    sick, well = scores[films.positive], scores[~films.positive]
    return np.mean(sick >= threshold), np.mean(well < threshold), np.mean(sick[:, None] > well)


def _shown(figures):
    return "{:.0%} | {:.0%} | {:.3f}".format(*figures)


if __name__ == "__main__":
    for part in sys.argv[4:] or ("export", "warnings", "adapt"):
        {"export": export, "warnings": warnings, "adapt": adapt}[part](*map(Path, sys.argv[1:4]))

"""Cases for a blinded reading: the same films under every model, in an order that gives nothing away."""

from typing import Any

from overread.data.splits import sample
from overread.streams import stream
from overread.study.abilities import with_grad_cam
from overread.study.gallery import Gallery
from overread.study.store import fingerprint

CASES = 20


def blinded_cases(gallery: Gallery) -> dict[str, Any] | None:
    """Random patients, evenly from the classes. Maps are of the true class, so no error shows."""
    study = gallery.study
    runs = {each.name: each.repeats[0] for each in with_grad_cam(study)}
    if not runs:
        return None
    films = sample(study.films.test.drop_duplicates("group"), CASES, study.spec.data.seed)
    # Nothing that is shared holds the digests, so no reader can work the order out.
    secret = fingerprint(
        [films["digest"].tolist(), [(name, study.model_keys[run]) for name, run in runs.items()]]
    )
    draws, code, cases = stream("blinding", secret), f"R{fingerprint(secret)[:7]}", []
    for row in draws.permutation(films.index):
        # The outline would tell a reader what to think of a map.
        film = {name: each for name, each in gallery.film(row).items() if name != "outline"}
        models = draws.permutation(list(runs)).tolist()
        maps = [
            gallery.over(film, gallery.map(runs[name], "grad_cam", row, target="true"), "") for name in models
        ]
        label = study.films.classes[films["target"][row]]
        cases.append({"label": label, "film": film, "models": models, "maps": maps})
    return {"code": code, "cases": cases}

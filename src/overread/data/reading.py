"""Settings for how data is read."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from overread.settings import Listed, Settings

Policy = Literal["drop", "negative", "positive"]


class Columns(Settings):
    """A table's own names for its columns, where they are not the usual ones."""

    path: str | None = None
    label: str | None = None
    patient: str | None = None
    split: str | None = None
    mask: str | None = None
    view: str | None = None
    sex: str | None = None
    age: str | None = None
    site: str | None = None
    device: str | None = None
    metadata: Annotated[tuple[str, ...], Listed] = ()


class Reading(Settings):
    finding: str | None = None
    uncertain: Policy = "drop"
    blank: Policy = "drop"
    views: Annotated[
        Literal["frontal", "all", "pa", "ap"], BeforeValidator(lambda name: str(name).lower())
    ] = "frontal"
    columns: Columns = Columns()
    skip_unreadable: bool = False

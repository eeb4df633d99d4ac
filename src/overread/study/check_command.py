"""`overread check`: the data alone, from reading it to stored results."""

from pathlib import Path

from overread.arrays import mapped
from overread.data.classes import number_classes, require_true_classes
from overread.data.listing import SPLITS
from overread.data.sources import list_films
from overread.data.splits import FEWEST_PER_CLASS, groups_of
from overread.errors import InputError
from overread.study.checks import check_data, listed_faults
from overread.study.concealing import Pictures
from overread.study.decoding import decoded, drop_other_pixels
from overread.study.folder import RunFolder
from overread.study.gallery import odd_panel
from overread.study.plan import announce_reading
from overread.study.provenance import describe_films, describe_software
from overread.study.spec import Spec
from overread.study.tables import film_rows, replace_tables


def run_check(spec: Spec, data: Path, folder: RunFolder) -> None:
    """The caller holds the folder."""
    listing = list_films(data, spec.data)
    require_true_classes(listing, spec.data.positive)
    listing, pixels_file = decoded(listing, spec, folder.store)
    drop_other_pixels(folder.store, [pixels_file])
    targets, classes = number_classes(listing.table["label"], spec.data.positive, need_positive=False)
    table = listing.table.assign(target=targets, group=groups_of(listing.table))
    if (patients := table.groupby("target")["group"].nunique()).min() < FEWEST_PER_CLASS:
        # An export's patient folders would pass for classes, and their names would stand in the report.
        raise InputError(
            f"The class {classes[int(patients.argmin())]} has films of {patients.min()} "
            "patients, and a class needs "
            f"{FEWEST_PER_CLASS}. If these folders are patients, give a table of paths and labels."
        )
    splits = {name: part for name in (*SPLITS, "") if len(part := table[table["split"] == name])}
    listing, pictures = listing.with_table(table), Pictures()
    announce_reading(listing, classes, name_positive=False)
    results = {
        "checks": check_data(listing),
        "data": describe_films(listing, classes, splits),
        "gallery": odd_panel(table, mapped(pixels_file), classes, pictures),
        "settings": spec.model_dump(include={"data"}),
        "software": describe_software(),
    }
    folder.withdraw_results()
    folder.write_pictures(pictures.arrays)
    replace_tables(folder, {"films": film_rows(table, [])} | listed_faults(table))
    folder.write_results(results)

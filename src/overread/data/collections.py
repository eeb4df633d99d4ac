"""NIH ChestX-ray14, CheXpert and MIMIC-CXR-JPG, from their own folders and tables."""

from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from overread.data.folders import image_files, is_mask
from overread.data.labels import as_finding
from overread.data.listing import SPLIT_NAMES, Listing
from overread.data.metadata import with_views
from overread.data.reading import Reading
from overread.data.sheets import column, key_of, read_sheet
from overread.errors import InputError
from overread.text import read_text

NIH_TABLE, NIH_BOXES, NIH_BOX_SCALE = "Data_Entry_2017*.csv*", "BBox_List_2017.csv*", 1024
MIMIC_TABLE = "mimic-cxr-2.*-{}.csv*"
CHEXPERT_FIELDS = ("Path", "Sex", "Age", "Frontal/Lateral", "AP/PA")


def is_mimic(root: Path) -> bool:
    return any(root.glob(MIMIC_TABLE.format("*")))


def collection_reader(root: Path) -> Callable[[Path, Reading], Listing] | None:
    if any(root.glob(NIH_TABLE)):
        return _read_nih
    if is_mimic(root):
        return _read_mimic
    if (root / "train.csv").is_file() and "Frontal/Lateral" in read_text(root / "train.csv")[:1000]:
        return _read_chexpert
    return None


def _read_nih(root: Path, reading: Reading) -> Listing:
    """No Finding is negative. A film with other findings alone is blank."""
    path, sheet = _sheet(root, NIH_TABLE, "Image Index")
    findings = column(sheet, "Finding Labels", path).str.split("|")
    finding = _choose(reading, findings.explode().unique(), root)
    names = column(sheet, "Image Index", path)
    sex = next((name for name in sheet.columns if key_of(name) == "patientsex"), "Patient Gender")
    fields = {"patient": "Patient ID", "view": "View Position", "age": "Patient Age", "sex": sex}
    on_disk = _nih_files(root, set(names))
    table = pd.DataFrame({role: column(sheet, name, path) for role, name in fields.items()}).assign(
        path=names.map(on_disk).fillna(names),
        label=findings.map(lambda each: "1" if finding in each else "0" if each == ["No Finding"] else ""),
        split="",
    )
    if (root / "test_list.txt").is_file():
        table["split"] = names.isin(read_text(root / "test_list.txt").split()).map(
            {True: "test", False: "train"}
        )
    if any(root.glob(NIH_BOXES)):
        boxes = _nih_boxes(root, finding)
        table["boxes"] = [boxes.get(name, ()) for name in names]
    return _as_listing(root, table, finding, reading, path)


def _nih_files(root: Path, names: set[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for file in image_files(root):
        if (
            file.name in names
            and not is_mask(file)
            and found.setdefault(file.name, file.as_posix()) != file.as_posix()
        ):
            raise InputError(
                f"{root} has both {found[file.name]} and {file}. Move one of their folders out of it."
            )
    return found


def _nih_boxes(root: Path, finding: str) -> dict[str, tuple[tuple[float, ...], ...]]:
    """By film: x, y, width and height as shares of its side."""
    path, sheet = _sheet(root, NIH_BOXES, "Image Index")
    named = column(sheet, "Finding Label", path).replace("Infiltrate", "Infiltration") == finding
    # The header is `Bbox [x,y,w,h]`, unquoted, so these four columns go by position.
    numbers = sheet.iloc[:, 2:6].apply(pd.to_numeric, errors="coerce")[named] / NIH_BOX_SCALE
    if numbers.shape[1] < 4 or numbers.isna().any(axis=None):
        raise InputError(
            f"{path} must have x, y, width and height in its third to sixth columns. Download it again."
        )
    return {
        str(name): tuple(map(tuple, rows.to_numpy()))
        for name, rows in numbers.groupby(column(sheet, "Image Index", path)[named])
    }


def _read_chexpert(root: Path, reading: Reading) -> Listing:
    tables = []
    for name in [name for name in ("train", "valid") if (root / f"{name}.csv").is_file()]:
        path, sheet = _sheet(root, f"{name}.csv", "Path")
        finding = _choose(reading, [each for each in sheet.columns if each not in CHEXPERT_FIELDS], root)
        paths, sex, age, side, direction = (column(sheet, each, path) for each in CHEXPERT_FIELDS)
        table = pd.DataFrame(
            {"sex": sex, "age": age, "view": direction.where(direction != "", side), "label": sheet[finding]}
        )
        tables.append(
            table.assign(
                path=paths.str.replace(
                    r"^.*?(?=(train|valid)/patient)", "", regex=True
                ),  # less the top folder
                patient=paths.str.extract(r"(patient\d+)", expand=False).fillna(""),
                split=SPLIT_NAMES[name],
            ).rename(index=lambda row, name=name: f"{row} of {name}.csv")
        )
    return _as_listing(root, pd.concat(tables), finding, reading, root)


def _read_mimic(root: Path, reading: Reading) -> Listing:
    labels_path, studies = _sheet(root, MIMIC_TABLE.format("chexpert"), "study_id")
    finding = _choose(reading, [name for name in studies.columns if not name.endswith("_id")], root)
    as_finding(
        Listing(root, studies[[finding]].set_axis(["label"], axis=1)), finding, reading, labels_path
    )  # names a bad row
    labels = dict(zip(column(studies, "study_id", labels_path), studies[finding], strict=True))
    path, sheet = _sheet(root, MIMIC_TABLE.format("metadata"), "dicom_id")
    views = dict(zip(column(sheet, "dicom_id", path), column(sheet, "ViewPosition", path), strict=True))
    path, sheet = _sheet(root, MIMIC_TABLE.format("split"), "dicom_id")
    film, study, subject, split = (
        column(sheet, name, path) for name in ("dicom_id", "study_id", "subject_id", "split")
    )
    if not split.isin(SPLIT_NAMES).all():
        raise InputError(
            f"{path}, row {(~split.isin(SPLIT_NAMES)).idxmax()}, has a split other than "
            "train, validate or test."
        )
    table = pd.DataFrame(
        {
            "label": study.map(labels),
            "patient": subject,
            "split": split.map(SPLIT_NAMES),
            "view": film.map(views).fillna(""),
        }
    )
    table["path"] = "files/p" + subject.str[:2] + "/p" + subject + "/s" + study + "/" + film + ".jpg"
    return _as_listing(root, table, finding, reading, labels_path)


def _sheet(root: Path, pattern: str, key: str) -> tuple[Path, pd.DataFrame]:
    """Of several versions of a table, the last by name."""
    if not (paths := sorted(root.glob(pattern))):
        raise InputError(f"{root} has no {pattern.rstrip('*')}. Download that table into it.")
    return paths[-1], read_sheet(paths[-1], [key], f"the column {key}. Download it again.")


def _choose(reading: Reading, findings: Iterable[str], root: Path) -> str:
    known = {key_of(name): name for name in findings if name != "No Finding"}
    if key_of(reading.finding or "") not in known:
        raise InputError(
            f"{root} labels several findings. Give --finding and one of: {', '.join(sorted(known.values()))}."
        )
    return known[key_of(reading.finding or "")]


def _as_listing(root: Path, table: pd.DataFrame, finding: str, reading: Reading, source: Path) -> Listing:
    """A collection is often downloaded in part, so absent films are counted and not refused."""
    listing = with_views(
        Listing(root, table).without(table["label"].isna(), "its study has no labels"), reading.views
    )
    listing = as_finding(listing, finding, reading, source)
    absent = listing.table["path"].map(lambda path: not (root / path).is_file()).astype(bool)
    if len(absent) and absent.all():
        raise InputError(
            f"{root} has the tables but none of their films, such as {listing.table['path'].iloc[0]}."
        )
    return listing.without(absent, "not downloaded")

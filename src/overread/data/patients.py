"""Patients from the file names of Kermany et al.'s collection."""

import re

# A number alone is not a patient: person12_bacteria and person12_virus are different children.
KERMANY = re.compile(r"person\d+_(?:bacteria|virus)|(?:NORMAL2-)?IM-\d+|(?:BACTERIA|VIRUS|NORMAL)-\d+(?=-\d)")


def kermany_patient(path: str) -> str:
    name = path.rsplit("/", 1)[-1]
    # DICOM viewers also export files as IM-0001-0001.dcm, where the number is a series.
    match = KERMANY.match(name) if not name.lower().endswith(".dcm") else None
    return match.group() if match else ""

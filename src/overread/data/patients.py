"""Patients from the file names of Kermany et al.'s collection."""

import re

# A number alone is not a patient: person12_bacteria and person12_virus are different children.
KERMANY = re.compile(r"person\d+_(?:bacteria|virus)|(?:NORMAL2-)?IM-\d+|(?:BACTERIA|VIRUS|NORMAL)-\d+(?=-\d)")


def kermany_patient(path: str) -> str:
    """Its films are JPEGs. DICOM viewers also export IM-0001-0001, where the number is a series."""
    name = path.rsplit("/", 1)[-1]
    match = KERMANY.match(name) if name.lower().endswith((".jpeg", ".jpg", ".png")) else None
    return match.group() if match else ""

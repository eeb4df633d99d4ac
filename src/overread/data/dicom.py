"""DICOM radiographs, through the standard's greyscale steps: modality, VOI, then polarity."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_windowing
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from overread.data.grey import LUMA, MAX_PIXELS, TOO_LARGE, UnreadableError, span_unit_range

SUFFIXES = (".dcm", ".dicom")
RADIOGRAPHS = ("CR", "DX", "RG", "DR", "OT", "")  # converters mark their films OT, or nothing
LATERAL, FRONTAL = {"LAT", "LATERAL", "LL", "RL"}, {"PA", "AP"}
OPTIONAL = ("RescaleSlope", "RescaleIntercept", "WindowCenter", "WindowWidth", "VOILUTFunction")


def is_dicom(path: Path) -> bool:
    """Exports often give no ending, so the file's own marker counts too."""
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM" or path.suffix.lower() in SUFFIXES
    except OSError:
        return path.suffix.lower() in SUFFIXES


def read_dicom(path: Path) -> np.ndarray:
    try:
        header = _open(path, stop_before_pixels=True)
        if reason := why_unusable(header):
            raise UnreadableError(path, reason)
        if header.Rows * header.Columns > MAX_PIXELS:
            raise UnreadableError(path, TOO_LARGE)
        dataset = _open(path)
        if not dataset.PhotometricInterpretation.startswith("MONOCHROME"):
            return _colour(dataset)
        return polarity(voi(modality(dataset.pixel_array, dataset), dataset), dataset)
    except UnreadableError:
        raise
    except Exception as error:  # pydicom and its decoders raise every kind on a damaged file
        raise UnreadableError(path, f"it is damaged or not DICOM ({error})") from error


def modality(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    """PS3.3 C.11.1: stored values to the device's units, by a table or a slope and intercept."""
    return apply_modality_lut(stored, dataset)


def voi(values: np.ndarray, dataset: Dataset) -> np.ndarray:
    """PS3.3 C.11.2: the first VOI table, or else the first window, with its output range as [0, 1].

    With neither, a film is scaled as any other image of its depth is.
    """
    if dataset.get("VOILUTSequence"):
        # Not pydicom's apply_voi, whose index wraps round when an 8-bit table has over 256 entries.
        entries, first, bits = dataset.VOILUTSequence[0].LUTDescriptor
        entries, table = entries or 2**16, dataset.VOILUTSequence[0].LUTData
        if isinstance(table, bytes):
            order = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
            table = np.frombuffer(table, f"{order}u{len(table) // entries}")
        rows = (np.rint(values.astype(np.float64)) - first).clip(0, entries - 1).astype(int)
        return (np.asarray(table)[rows] / max(2**bits - 1, np.max(table))).astype(np.float32)
    if "WindowCenter" in dataset and "WindowWidth" in dataset and np.ravel(dataset.WindowWidth)[0] > 0:
        with np.errstate(over="ignore"):
            low, high = apply_windowing(np.array([-np.inf, np.inf]), dataset)
            return ((apply_windowing(values, dataset) - low) / (high - low)).clip(0, 1).astype(np.float32)
    return values.astype(np.float32) / 255 if values.dtype == np.uint8 else span_unit_range(values)


def polarity(values: np.ndarray, dataset: Dataset) -> np.ndarray:
    """MONOCHROME1 and an INVERSE presentation shape say the same thing, so both invert once."""
    inverted = (
        dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE"
    )
    return 1 - values if inverted else values


def why_unusable(header: Dataset) -> str:
    """Why a sound DICOM file is not a film, or ""."""
    kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    if "Rows" not in header:
        # An image's header without its size was cut short, which reading reports.
        return "DICOM without an image, such as a report" if kind and "Image" not in kind.name else ""
    if int(header.get("NumberOfFrames") or 1) > 1:
        return "DICOM with several frames"
    if (header.get("Modality") or "") not in RADIOGRAPHS or "dose" in str(
        header.get("SeriesDescription")
    ).lower():
        return "DICOM that is not a radiograph"
    return ""


def dicom_facts(path: Path) -> dict[str, Any]:
    try:
        header = _open(path, stop_before_pixels=True)

        def text(*keywords: str) -> str:
            return " ".join(str(header.get(keyword) or "") for keyword in keywords).strip()

        words = set(re.findall("[A-Z]+", text("SeriesDescription").upper()))
        described = "lateral" if words & LATERAL and not words & FRONTAL else ""
        coded = next((item.get("CodeMeaning") for item in header.get("ViewCodeSequence") or []), "")
        return {
            "unusable": why_unusable(header),
            "patient": text("PatientID"),
            "visit": text("StudyInstanceUID"),
            "view": text("ViewPosition") or coded or described,
            "sex": text("PatientSex"),
            "age": text("PatientAge"),
            "site": text("InstitutionName"),
            "device": text("Manufacturer", "ManufacturerModelName", "DeviceSerialNumber"),
            "width": header.get("Columns"),
            "height": header.get("Rows"),
            "mode": text("PhotometricInterpretation", "BitsStored"),
            "format": f"DICOM, {header.file_meta.TransferSyntaxUID.name}",
        }
    except Exception:  # reading names the file and the cause
        return {}


def _open(path: Path, stop_before_pixels: bool = False) -> Dataset:
    dataset = pydicom.dcmread(path, stop_before_pixels=stop_before_pixels, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian
    for keyword in OPTIONAL:
        if keyword in dataset and dataset[keyword].is_empty:
            del dataset[keyword]
    return dataset


def _colour(dataset: Dataset) -> np.ndarray:
    pixels = dataset.pixel_array
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, dataset)
    grey = pixels[..., :3].astype(np.float32) @ LUMA
    return (grey / 255).clip(0, 1) if pixels.dtype == np.uint8 else span_unit_range(grey)

"""The checks of every study and audit, in the order of their findings."""

from overread.checks import (
    accuracy,
    boxes,
    explanations,
    external,
    handling,
    leads,
    lung_focus,
    pixels,
    shortcut,
    surroundings,
    suspects,
    twins,
)

CHECKS = [
    accuracy.CHECK,
    pixels.CHECK,
    shortcut.CHECK,
    surroundings.CHECK,
    suspects.CHECK,
    leads.CHECK,
    handling.CHECK,
    external.CHECK,
    lung_focus.CHECK,
    boxes.CHECK,
    explanations.CHECK,
    twins.CHECK,
]

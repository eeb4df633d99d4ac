"""The checks of every study and audit, in the order of their findings."""

from overread.checks import accuracy, boxes, explanations, external, handling, lung_focus, shortcut, twins

CHECKS = [
    accuracy.CHECK,
    shortcut.CHECK,
    handling.CHECK,
    external.CHECK,
    lung_focus.CHECK,
    boxes.CHECK,
    explanations.CHECK,
    twins.CHECK,
]

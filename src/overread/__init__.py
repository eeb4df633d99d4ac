"""A second read for chest X-ray classifiers."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Imported on first use, so that `overread --help` does not wait for torch.
_HOMES = {
    "Attribution": "explain.attribution",
    "InputError": "errors",
    "NoRuleError": "explain.rules",
    "audit": "api",
    "attention_rollout": "explain.rollout",
    "deep_shap": "explain.deep_shap",
    "grad_cam": "explain.grad_cam",
    "gradient_shap": "explain.path_gradients",
    "infidelity": "measures.quality",
    "integrated_gradients": "explain.path_gradients",
    "iolar": "measures.focus",
    "lift": "measures.focus",
    "load_model": "models.weights",
    "lung_share": "measures.focus",
    "lung_swap": "measures.swap",
    "max_sensitivity": "measures.quality",
    "prepare": "explain.prepare",
    "read_image": "data.images",
    "segment_lungs": "lungs.segment",
    "separability": "measures.separability",
    "svcca": "measures.svcca",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'overread' has no attribute {name!r}")
    return getattr(import_module(f"overread.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""Patterns within the lungs that no disease makes: one fixed to the detector, and one that repeats evenly.

Each fit takes two classes' films [N, 1, H, W] and masks [N, H, W], and gives an edit or None.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.ndimage import maximum_filter, median_filter, uniform_filter
from torch import Tensor

from overread.edits.swap import feathered

Edit = Callable[[Tensor], Tensor]
FAINTEST_POWER = 1e-6  # about that of rounding to 256 greys
FINE = 7  # pixels
SURE, SURE_OF_A_PEAK = 4, 5  # standard errors
PEAK, PEAK_ROOM = 1.0, 15  # how far a peak rises in log power, and the frequencies that it is held against
FEWEST_CYCLES = 8  # across the film
FEW, MANY = 16, 100  # films, for a spectrum


def fit_fixed(source: Tensor, own: Tensor, target: Tensor, theirs: Tensor) -> Edit | None:
    """Disease lies elsewhere in each patient, so it leaves no fine detail in the mean of a class."""
    lungs = torch.cat([own, theirs]).float().mean(dim=0)

    def pattern(films: slice) -> Tensor:
        change = (target[films].mean(dim=0) - source[films].mean(dim=0))[0].numpy()
        fine = change - median_filter(change, FINE)  # a median keeps the edge of an opacity out of it
        return torch.from_numpy(fine - uniform_filter(fine, FINE)) * lungs

    # The best reader of what half of the films show must tell the other half apart.
    anatomy = uniform_filter(_spectra(source[:FEW], own[:FEW]).mean(dim=0).numpy(), PEAK_ROOM, mode="wrap")
    reader = torch.fft.ifft2(torch.fft.fft2(pattern(np.s_[::2])) / torch.from_numpy(anatomy).exp()).real
    before, after = (films[1::2].flatten(1) @ reader.flatten() for films in (source, target))
    if not after.mean() - before.mean() > SURE * _standard_error(before, after):
        return None
    return pattern(np.s_[:]).add


def fit_regular(source: Tensor, own: Tensor, target: Tensor, theirs: Tensor) -> Edit | None:
    """Takes out lines that the target lacks, wherever they start. They make a narrow peak in the spectrum."""
    before, after = _spectra(source[:MANY], own[:MANY]), _spectra(target[:MANY], theirs[:MANY])
    excess = before.mean(dim=0) - after.mean(dim=0)
    # Held against its row and its column apart, the ridge that a straight edge makes is no peak.
    around = np.maximum(*(median_filter(excess, PEAK_ROOM, mode="wrap", axes=axis) for axis in (0, 1)))
    down, across = (torch.fft.fftfreq(side, 1 / side) for side in excess.shape)
    rise = excess - torch.from_numpy(around).clamp_min(0)
    peaks = (rise > PEAK) & (rise > SURE_OF_A_PEAK * _standard_error(before, after))
    peaks &= torch.hypot(down[:, None], across) >= FEWEST_CYCLES
    if not peaks.any():
        return None
    with_skirts = torch.from_numpy(maximum_filter(peaks.numpy(), FINE, mode="wrap"))
    gain = (-with_skirts.float() * excess.clamp_min(0) / 2).exp()
    return lambda films: torch.fft.ifft2(torch.fft.fft2(films) * gain).real


def _spectra(films: Tensor, masks: Tensor) -> Tensor:
    """[N, H, W]: the log power spectrum of each film's lungs."""
    window = feathered(masks)[:, 0]
    area = window.sum(dim=(1, 2), keepdim=True).clamp_min(1)
    level = (films[:, 0] * window).sum(dim=(1, 2), keepdim=True) / area
    return log_power(torch.fft.fft2((films[:, 0] - level) * window / area.sqrt()))


def log_power(spectra: Tensor) -> Tensor:
    return (spectra.real.square() + spectra.imag.square() + FAINTEST_POWER).log()


def _standard_error(first: Tensor, second: Tensor) -> Tensor:
    return (first.var(dim=0) / len(first) + second.var(dim=0) / len(second)).sqrt()

"""Patterns within the lungs that no disease makes: one fixed to the detector, and one that repeats evenly.

Each fit takes two classes' films [N, 1, H, W] and masks [N, H, W], and gives an edit or None.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import maximum_filter, median_filter, uniform_filter
from torch import Tensor

from overread.devices import beside, to_device
from overread.edits.swap import dilated, feathered

Edit = Callable[[Tensor], Tensor]
FAINTEST_POWER = 1e-6  # about that of rounding to 256 greys
FINE = 7  # pixels
SURE = 4
SURE_OF_A_PEAK = 5  # standard errors
PEAK_ROOM = 21
SKIRT = 3  # the frequencies that a peak stands over, and that it spreads to
FEWEST_CYCLES = 8
FINER_THAN_RIBS = 24  # across the film
PEAK = 0.8
PEAK_AMONG_RIBS = 1.5  # in log power. Pneumonia hides a child's ribs, whose peak is nearly 1
NARROW_PEAK = 0.35  # over the ring around it. That of children's ribs, which vary in spacing, is under this
SURE_OF_NARROWNESS = 2.5  # standard errors
RING = (2.9, 4.3)  # in cycles: just past the width that the lungs' outline gives to an even wave's peak
SLOWEST_WAVE = 5  # cycles. The two lungs make a slower peak themselves, which an opacity changes
FEW = 16
MANY = 150  # films, for a spectrum


def fit_fixed(source: Tensor, own: Tensor, target: Tensor, theirs: Tensor) -> Edit | None:
    """Disease lies elsewhere in each patient, so it leaves no fine detail in the mean of a class."""
    lungs = torch.cat([own, theirs]).float().mean(dim=0)

    def pattern(films: slice) -> Tensor:
        change = (target[films].mean(dim=0) - source[films].mean(dim=0))[0].numpy()
        fine = change - median_filter(change, FINE)  # a median keeps the edge of an opacity out of it
        return torch.from_numpy(fine - uniform_filter(fine, FINE)) * lungs

    # The best reader of what half of the films show must tell the other half apart.
    anatomy = uniform_filter(_spectra(source[:FEW], lungs).mean(dim=0).numpy(), PEAK_ROOM, mode="wrap")
    reader = torch.fft.ifft2(torch.fft.fft2(pattern(np.s_[::2])) / torch.from_numpy(anatomy).exp()).real
    before, after = (films[1::2].flatten(1) @ reader.flatten() for films in (source, target))
    if not _exceeds(after, before, SURE):
        return None
    whole = pattern(np.s_[:])
    return lambda films: films + beside(whole, films)


def fit_regular(source: Tensor, own: Tensor, target: Tensor, theirs: Tensor) -> Edit | None:
    """Takes out even lines that the target lacks. They make a narrow peak in a film's spectrum."""
    lungs = _mean_lungs(own, theirs)
    cycles = _cycles(source)
    before, after = (_rises(each[:MANY], lungs) for each in (source, target))
    # A peak lies at one place in most of the films, or it is tall and lies anywhere.
    is_fine = cycles >= FINER_THAN_RIBS
    rise = before.mean(dim=0) - after.mean(dim=0)
    shared = (rise > torch.where(is_fine, PEAK, PEAK_AMONG_RIBS)) & (cycles >= FEWEST_CYCLES)
    shared &= _exceeds(before, after, SURE_OF_A_PEAK)
    tallest, usual = ((each * is_fine).amax(dim=(1, 2)) for each in (before, after))
    bar = usual.quantile(0.9).item() if _exceeds(tallest, usual, SURE) else torch.inf
    if bar == torch.inf and not shared.any():
        return None

    def without_lines(films: Tensor) -> Tensor:
        rises = _rises(films, beside(lungs, films))
        tall = rises * beside(is_fine, films) > bar
        peaks = dilated((to_device(shared, films.device) | tall)[:, None], SKIRT)
        gain = (-rises.clamp_min(0)[:, None] * peaks / 2).exp()
        return torch.fft.ifft2(torch.fft.fft2(films) * gain).real

    return without_lines


def fit_narrow(source: Tensor, own: Tensor, target: Tensor, theirs: Tensor) -> Edit | None:
    """Takes out waves, however broad, that make a narrow peak in the difference of the classes' spectra.

    Anatomy differs from patient to patient, so its peaks are broad.
    """
    before, after = (_spectra(each[:MANY], _mean_lungs(own, theirs)) for each in (source, target))
    excess = (before.mean(dim=0) - after.mean(dim=0)).clamp_min(0)
    error = _standard_error(before, after)
    distances = np.hypot(*np.mgrid[-4:5, -4:5])
    ring = (distances > RING[0]) & (distances < RING[1])
    around = torch.from_numpy(maximum_filter(excess.numpy(), footprint=ring, mode="wrap"))
    peaks = (excess - around > NARROW_PEAK + SURE_OF_NARROWNESS * error) & (excess > SURE_OF_A_PEAK * error)
    peaks &= _cycles(source) >= SLOWEST_WAVE
    if not peaks.any():
        return None
    gain = (-excess * dilated(peaks[None, None], SKIRT) * (_cycles(source) >= SLOWEST_WAVE - 1) / 2).exp()
    return lambda films: torch.fft.ifft2(torch.fft.fft2(films) * beside(gain, films)).real


def _mean_lungs(own: Tensor, theirs: Tensor) -> Tensor:
    return feathered(torch.cat([own, theirs]).float().mean(dim=0, keepdim=True))[0, 0]


def _cycles(films: Tensor) -> Tensor:
    """[H, W]: how many times each wave of a spectrum repeats across the film."""
    down, across = (torch.fft.fftfreq(side, 1 / side) for side in films.shape[2:])
    return torch.hypot(down[:, None], across)


def _rises(films: Tensor, lungs: Tensor) -> Tensor:
    """[N, H, W]: how far the log power stands over its row and its column. A straight edge makes a ridge."""
    spectra = _spectra(films, lungs)
    return spectra - torch.maximum(_mean_along_rows(spectra), _mean_along_rows(spectra.mT).mT)


def _mean_along_rows(spectra: Tensor) -> Tensor:
    """Over PEAK_ROOM frequencies, round the ends of each row."""
    return spectra @ beside(_running_mean(spectra.shape[-1]), spectra)


@cache
def _running_mean(side: int) -> Tensor:
    window = (torch.arange(side)[:, None] + torch.arange(PEAK_ROOM) - PEAK_ROOM // 2) % side
    return F.one_hot(window, side).sum(dim=1).T / PEAK_ROOM


def _spectra(films: Tensor, lungs: Tensor) -> Tensor:
    """[N, H, W]: the log power spectrum of each film, where `lungs` [H, W] has weight."""
    level = (films[:, 0] * lungs).sum(dim=(1, 2), keepdim=True) / lungs.sum()
    return log_power(torch.fft.fft2((films[:, 0] - level) * (lungs / lungs.norm())))


def log_power(spectra: Tensor) -> Tensor:
    return (spectra.real.square() + spectra.imag.square() + FAINTEST_POWER).log()


def _exceeds(first: Tensor, second: Tensor, errors: float) -> Tensor:
    """Whether the first's mean is the larger by so many standard errors."""
    return first.mean(dim=0) - second.mean(dim=0) > errors * _standard_error(first, second)


def _standard_error(first: Tensor, second: Tensor) -> Tensor:
    """Of the difference of their means."""
    return (first.var(dim=0) / len(first) + second.var(dim=0) / len(second)).sqrt()

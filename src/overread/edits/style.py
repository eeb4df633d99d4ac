"""How grey films [N, 1, H, W] were exposed, processed and saved, and redrawing them in another style.

Style is measured outside the lungs, where the disease is not. `patterns` looks within them.
Edits are fitted on the CPU, so that every device gets the same ones, and are made wherever the films are.
"""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from overread.devices import beside
from overread.edits.framing import reframed, stance
from overread.edits.handling import reencoded
from overread.edits.patterns import Edit, fit_fixed, fit_narrow, fit_regular, log_power
from overread.edits.swap import widened

QUANTILES = np.linspace(0.02, 0.98, 25)
QUALITIES = (90, 75, 60, 45, 30, 20, 10)  # of JPEG
DOUBT = 2.5  # a difference of under this many standard errors counts as none
# Shading is fitted around the lungs and drawn over them, where one fitted to chance would look like disease.
DOUBT_OF_SHADING_IN_FEW = 4
TOO_FEW_FOR_A_SPREAD = 5  # films. The other side's spread stands in for theirs
TRIMMINGS = 8
KEPT = 0.6


def surroundings(masks: Tensor) -> Tensor:
    """[N, 1, H, W], true well away from the lungs."""
    return widened(masks) < 0.5


def _quadratics(films: Tensor) -> Tensor:
    """[6, pixels]: a constant, and the terms of a quadratic across and down the film."""
    down, across = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in films.shape[2:]), indexing="ij")
    return torch.stack([across**0, across, down, across**2, down**2, across * down]).flatten(1)


def plain_surroundings(
    source: Tensor, source_masks: Tensor, target: Tensor, target_masks: Tensor
) -> tuple[Tensor, Tensor]:
    """Each side's surroundings, less where the two differ in a way that no tone or shading explains.

    A marker or a border would otherwise pass for a tone, and the edit would change the lungs.
    """
    own = surroundings(source_masks)
    theirs = surroundings(target_masks)
    common = (own.float().mean(dim=0) + theirs.float().mean(dim=0)).flatten() > 1.8
    if common.sum() < 100:
        return own, theirs
    mean = source.mean(dim=0).flatten()
    change = (target.mean(dim=0) - source.mean(dim=0)).flatten()
    terms = torch.cat([mean * _quadratics(source), torch.stack([mean**0, mean**2, mean**3])]).T.double()
    misfit = (change - change[common].median()).abs().double()
    for _ in range(TRIMMINGS):  # least trimmed squares
        kept = common & (misfit <= misfit[common].quantile(KEPT))
        misfit = (change - terms @ (torch.linalg.pinv(terms[kept]) @ change[kept].double())).abs()
    error = (source.var(dim=0) / len(source) + target.var(dim=0) / len(target)).sqrt().flatten()
    local = misfit > (3 * error + 0.01).maximum(misfit[common].quantile(KEPT))
    plain = widened(local.view(1, *source.shape[2:]), tight=True) < 0.5
    return own & plain, theirs & plain


def tone(films: Tensor, outside: Tensor) -> Tensor:
    """[N, 25] quantiles."""
    found = []
    for film, among in zip(films.numpy(), outside.numpy(), strict=True):
        greys = np.sort(film[among] if among.any() else film, axis=None)  # np.quantile takes 4 times as long
        found.append(np.interp(QUANTILES * (len(greys) - 1), np.arange(len(greys)), greys))
    return torch.tensor(np.stack(found)).float()


def texture(films: Tensor, outside: Tensor) -> Tensor:
    """[N, P, P]: the median log power spectrum of patches an eighth of the side."""
    side = max(4, min(films.shape[2:]) // 16 * 2)
    patches = films[:, 0].unfold(1, side, side).unfold(2, side, side).flatten(1, 2)
    window = torch.hann_window(side)
    spectra = torch.fft.fft2(
        (patches - patches.mean(dim=(2, 3), keepdim=True)) * window * window[:, None], norm="ortho"
    )
    clear = F.avg_pool2d(outside.float(), side).flatten(1)
    usable = clear >= clear.amax(dim=1, keepdim=True) - 0.1
    powers = log_power(spectra)
    return torch.stack([each[among].median(dim=0).values for each, among in zip(powers, usable, strict=True)])


def blockiness(films: Tensor, outside: Tensor) -> Tensor:
    """[N, 1]: how much larger the steps are at the seams of JPEG's 8-pixel blocks."""
    steps = films.diff(dim=3).abs().clamp_max(0.05) * outside[..., 1:]
    counted = outside[..., 1:]
    seams, everywhere = (
        steps[..., part].sum(dim=(2, 3)) / counted[..., part].sum(dim=(2, 3)).clamp_min(1)
        for part in (np.s_[7::8], np.s_[:])
    )
    return ((seams + 1e-4) / (everywhere + 1e-4)).log()


def grain(films: Tensor, outside: Tensor) -> Tensor:
    """[N, 7]: the fine detail in a few numbers, of which no filter sets the last two."""
    spectra = texture(films, outside)
    frequencies = torch.fft.fftfreq(spectra.shape[1]).abs()
    bands = (8 * torch.maximum(frequencies, frequencies[:, None])).long().clamp_max(3)
    steps = films.diff(dim=3).abs()[:, 0].masked_fill(~outside[:, 0, :, 1:], torch.nan).flatten(1)
    flat = (steps < 0.5 / 255).sum(dim=1) / outside.sum(dim=(1, 2, 3)).clamp_min(1)
    by_band = [spectra[:, bands == band].mean(dim=1).nan_to_num() for band in range(4)]
    return torch.stack(
        [*by_band, steps.nanmean(dim=1).nan_to_num(), flat, blockiness(films, outside)[:, 0]], dim=1
    )


def sure_difference(source: Tensor, target: Tensor, doubt: float = DOUBT) -> Tensor:
    """The target's mean less the source's, shrunk by its standard error. Like samples give next to none."""
    difference = target.mean(dim=0) - source.mean(dim=0)
    spread = (target if len(target) > TOO_FEW_FOR_A_SPREAD else source).var(dim=0)
    variance = spread / len(target) + source.var(dim=0) / len(source)
    return difference * (1 - doubt**2 * variance / difference**2).nan_to_num().clamp_min(0)


def _fit_tone(source: Tensor, own: Tensor, target: Tensor, theirs: Tensor, smooth: bool) -> Edit:
    before = tone(source, own)
    greys = before.mean(dim=0)
    change = sure_difference(before, tone(target, theirs))
    if smooth:
        # A few patients' build puts steps into the curve, and those would draw blotches over the lungs.
        quadratic = torch.linalg.vander(greys, N=3)
        change = quadratic @ (torch.linalg.pinv(quadratic) @ change)
    levels = np.linspace(0, 1, 1024)
    curve = torch.tensor(np.maximum.accumulate(levels + np.interp(levels, greys, change)) - levels).float()
    return lambda films: films + beside(curve, films)[(films * (len(levels) - 1)).round().long()]


def _fit_shading(source: Tensor, own: Tensor, target: Tensor, theirs: Tensor, doubt: float) -> Edit:
    """A gain that is quadratic across the film, fitted where most films have no lung."""
    fields = _quadratics(source)
    common = torch.cat([own, theirs]).float().mean(dim=0).flatten() > 0.9
    # In an orthonormal basis, each part of the difference can be shrunk alone.
    basis, triangle = torch.linalg.qr((fields * source.mean(dim=0).flatten() * common).T)
    change = sure_difference(source.flatten(1) @ basis, target.flatten(1) @ basis, doubt)
    gain = 1 + (torch.linalg.pinv(triangle) @ change) @ fields
    return lambda films: films * beside(gain, films).view(films.shape[2:]).clamp(0.25, 4)


def _fit_compression(source: Tensor, own: Tensor, target: Tensor, theirs: Tensor) -> Edit:
    before = blockiness(source, own)
    wanted = sure_difference(before, blockiness(target, theirs)).item()
    if wanted < 0.02:
        return lambda films: films
    gains = [
        (blockiness(reencoded(source[:32], each), own[:32]) - before[:32]).mean().item() for each in QUALITIES
    ]
    return partial(reencoded, quality=QUALITIES[np.abs(np.array(gains) - wanted).argmin()])


def _fit_texture(source: Tensor, own: Tensor, target: Tensor, theirs: Tensor) -> Edit:
    change = sure_difference(texture(source, own), texture(target, theirs))
    change[0, 0] = 0
    # As a kernel the size of a patch, whose response passes through the measured gains.
    kernel = torch.fft.fftshift(torch.fft.ifft2((change / 2).exp()).real)
    reach = len(change) // 2

    def filtered(films: Tensor) -> Tensor:
        padded = F.pad(films, [reach] * 4, "reflect")
        response = torch.fft.rfft2(beside(kernel, films), padded.shape[2:])
        return torch.fft.irfft2(torch.fft.rfft2(padded) * response, padded.shape[2:])[
            ..., 2 * reach :, 2 * reach :
        ]

    return filtered


def restyling(
    source: Tensor, source_masks: Tensor, target: Tensor, target_masks: Tensor, from_few: bool = False
) -> Edit:
    """Gives films like the source's the tone, shading, compression, texture and patterns of the target's.

    `from_few` is for a target of a few chosen films, whose anatomy must not pass for a style.
    """
    own, theirs = plain_surroundings(source, source_masks, target, target_masks)
    steps = []
    fits = (
        partial(_fit_tone, smooth=from_few),
        partial(_fit_shading, doubt=DOUBT_OF_SHADING_IN_FEW if from_few else DOUBT),
        _fit_compression,
        _fit_texture,
    )
    for fit in fits:  # each on what the last one left
        steps.append(fit(source, own, target, theirs))
        source = steps[-1](source).clamp(0, 1)
    for find in (fit_fixed, fit_regular, fit_narrow):
        step = find(source, source_masks, target, target_masks)
        if step:
            steps.append(step)
            source = step(source).clamp(0, 1)

    def edit(films: Tensor) -> Tensor:
        for step in steps:
            films = step(films).clamp(0, 1)
        return films

    return edit


def reframing(source: Tensor, source_masks: Tensor, target: Tensor, target_masks: Tensor) -> Edit:
    """The edit that moves and scales films like the source's, until their lungs stand as the target's do."""
    before = stance(source_masks)
    shift, growth = sure_difference(before, stance(target_masks)).split(2)
    if not (shift.any() or growth.any()):
        return lambda films: films
    return partial(reframed, scale=growth.exp(), shift=shift + before[:, :2].mean(dim=0) * (1 - growth.exp()))

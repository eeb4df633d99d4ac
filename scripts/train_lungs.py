"""Train the lung U-Net that ships in the package, on Kermany's training films alone.

    python scripts/train_lungs.py KERMANY/train MASKS src/overread/lungs/unet.safetensors

The films are all of children, so most of the augmentation imitates what differs in adults:
taller and darker lungs, other framing, breast shadows, bowel gas, leads and tubes.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import save_file

from overread.lungs.unet import INPUT_SIZE, LungUNet

BATCH = 16
MILD_SHARE = 0.35
AXIS = torch.linspace(-1, 1, INPUT_SIZE)
Y, X = AXIS[:, None], AXIS[None, :]


def load(paths):
    size = (INPUT_SIZE, INPUT_SIZE)
    arrays = [Image.open(path).convert("L").resize(size, Image.Resampling.BILINEAR) for path in paths]
    return torch.from_numpy(np.stack(arrays))[:, None]


def uniform(low, high):
    return torch.empty(BATCH, 1, 1, 1).uniform_(low, high)


def sometimes(chance):
    return (uniform(0, 1) < chance).float()


def smooth_noise(cells, channels=1):
    coarse = F.interpolate(torch.randn(BATCH, channels, cells, cells), size=32, mode="bicubic")
    return F.interpolate(coarse, size=INPUT_SIZE, mode="bilinear")


def blur(images, cells):
    return F.interpolate(F.adaptive_avg_pool2d(images, cells), size=INPUT_SIZE, mode="bilinear")


def ellipse(x, y, half_width, half_height):
    return torch.sigmoid(8 * (1 - ((X - x) / half_width) ** 2 - ((Y - y) / half_height) ** 2))


def warp(films, masks, strength):
    zoom = (strength * uniform(-0.15, 0.3)).exp()
    x = X * zoom * (strength * uniform(-0.15, 0.15)).exp() * (1 - 2 * sometimes(0.5))
    y = Y * zoom * (strength * uniform(-0.35, 0.1)).exp()
    x = x * (1 + strength * uniform(-0.1, 0.2) * Y)
    angle = strength * uniform(-0.25, 0.25)
    grid = torch.cat(
        [
            x * angle.cos() - y * angle.sin() + strength * uniform(-0.18, 0.18),
            x * angle.sin() + y * angle.cos() + strength * uniform(-0.2, 0.2),
        ],
        dim=1,
    )
    grid = (grid + 0.045 * strength * smooth_noise(5, channels=2)).permute(0, 2, 3, 1)
    films = F.grid_sample(films, grid, padding_mode="border", align_corners=True)
    in_frame = (grid.abs().amax(dim=-1) <= 1)[:, None]
    films = torch.where(in_frame | sometimes(0.6).bool(), films, uniform(0, 1) ** 4)
    return films, F.grid_sample(masks, grid, align_corners=True)


def add_adult_anatomy(films, masks, strength):
    lungs = blur(masks, 32)
    aerated = lungs * torch.sigmoid(12 * (0.55 - blur(films, 32)))
    films = films * (1 - strength * uniform(-0.2, 0.6) * aerated)
    haze = strength * sometimes(0.35) * uniform(0.2, 0.8) * smooth_noise(4).clamp(0, 1) * lungs
    films = torch.lerp(films, torch.tensor(0.8), haze)
    breasts = ellipse(uniform(0.35, 0.65), uniform(0, 0.6), uniform(0.3, 0.5), uniform(0.25, 0.45))
    films = films + strength * sometimes(0.35) * uniform(0.05, 0.25) * (breasts + breasts.flip(-1))
    gas = ellipse(uniform(-0.6, 0.6), uniform(0.5, 1), uniform(0.1, 0.3), uniform(0.06, 0.2))
    return films * (1 - strength * uniform(0, 0.5) * gas * (1 - lungs))


def add_devices(films, strength):
    for _ in range(2):
        curve = X * uniform(-1, 1) + Y * uniform(-1, 1) + X**2 * uniform(-1, 1) + uniform(-0.5, 0.5)
        films = films + strength * sometimes(0.3) * uniform(0.1, 0.4) * (curve.abs() < 0.01)
    box = ellipse(uniform(-0.9, 0.9), uniform(-0.9, 0.5), uniform(0.03, 0.14), uniform(0.03, 0.14))
    return torch.lerp(films, torch.tensor(1.0), strength * sometimes(0.3) * box)


def change_exposure(films, strength):
    films = films + strength * uniform(-0.7, 0.8) * (films - blur(films, 48))
    films = films + strength * uniform(-0.3, 0.5) * (films - blur(films, 8))
    films = films + strength * (0.05 * smooth_noise(4) + uniform(-0.05, 0.25) * Y)
    films = films.clamp(1e-4, 1) ** (strength * uniform(-0.8, 0.8)).exp()
    films = films + strength * uniform(-0.1, 0.05) * torch.sin(2 * math.pi * films)
    return films + strength * uniform(0, 0.02) * torch.randn_like(films)


def augment(films, masks):
    strength = 1 - 0.8 * sometimes(MILD_SHARE)
    films, masks = warp(films, masks, strength)
    films = add_devices(add_adult_anatomy(films, masks, strength), strength)
    return change_exposure(films, strength), masks


def dice(predicted, true):
    return 2 * (predicted * true).sum((1, 2, 3)) / ((predicted + true).sum((1, 2, 3)) + 1e-6)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("films", "masks", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, default=4000)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    pairs = [
        (film, arguments.masks / f"{film.stem}.png") for film in sorted(arguments.films.glob("*/*.jpeg"))
    ]
    films, masks = map(load, zip(*[pair for pair in pairs if pair[1].exists()], strict=True))
    network = LungUNet().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, arguments.steps, pct_start=0.1)

    scores = []
    for step in range(1, arguments.steps + 1):
        rows = torch.randint(len(films), (BATCH,))
        inputs, true = augment(films[rows] / 255, masks[rows] / 255)
        logits = F.interpolate(network(inputs), size=INPUT_SIZE, mode="bilinear")
        overlap = dice(logits.sigmoid(), true).mean()
        optimiser.zero_grad()
        (F.binary_cross_entropy_with_logits(logits, true) - overlap).backward()
        optimiser.step()
        schedule.step()
        scores.append(overlap.item())
        if step % 100 == 0:
            print(f"step {step}: soft Dice on augmented films {np.mean(scores[-100:]):.4f}", flush=True)

    weights = {
        name: (value.half() if value.ndim == 4 else value).contiguous()
        for name, value in network.state_dict().items()
    }
    save_file(weights, arguments.out)


if __name__ == "__main__":
    main()

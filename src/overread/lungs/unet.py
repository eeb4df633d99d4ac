"""The lung U-Net."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

INPUT_SIZE = 128
WIDTHS = (16, 32, 64, 96, 128)


def _two_convolutions(channels_in: int, channels_out: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels_in, channels_out, 3, stride, padding=1, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.ReLU(inplace=True),
        nn.Conv2d(channels_out, channels_out, 3, padding=1, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.ReLU(inplace=True),
    )


class LungUNet(nn.Module):
    """Films [N, 1, 128, 128] on any scale to lung logits [N, 1, 64, 64].

    A lung's outline is smooth, so half-resolution logits lose nothing once interpolated.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            _two_convolutions(narrow, wide, stride=2)
            for narrow, wide in zip((1, *WIDTHS), WIDTHS, strict=False)
        )
        self.up = nn.ModuleList(
            _two_convolutions(wide + narrow, narrow)
            for wide, narrow in zip(WIDTHS[::-1], WIDTHS[-2::-1], strict=False)
        )
        self.logit = nn.Conv2d(WIDTHS[0], 1, 1)

    def forward(self, films: Tensor) -> Tensor:
        deviation, mean = torch.std_mean(films, dim=(1, 2, 3), keepdim=True)
        features = (films - mean) / (deviation + 1e-6)
        skips = []
        for block in self.down:
            features = block(features)
            skips.append(features)
        for block, skip in zip(self.up, skips[-2::-1], strict=True):
            features = block(torch.cat([F.interpolate(features, scale_factor=2), skip], dim=1))
        return self.logit(features)

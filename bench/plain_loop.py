"""What a user would write to score a folder: plain_loop.py WEIGHTS ARCH SIDE FOLDER BATCH."""

import os
import sys
from pathlib import Path

import numpy as np
import pydicom
import timm
import torch
from PIL import Image
from pydicom.pixels import apply_voi_lut
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms


class Films(Dataset):
    def __init__(self, paths, side):
        self.paths = paths
        normalise = transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
        self.prepare = transforms.Compose(
            [transforms.Resize((side, side)), transforms.Grayscale(3), transforms.ToTensor(), normalise]
        )

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, place):
        return self.prepare(read(self.paths[place]))


def read(path):
    if path.suffix != ".dcm":
        return Image.open(path).convert("L")
    dataset = pydicom.dcmread(path)
    values = apply_voi_lut(dataset.pixel_array, dataset).astype(np.float32)
    return Image.fromarray((255 * (values - values.min()) / np.ptp(values)).astype(np.uint8))


@torch.no_grad()
def score(model, paths, side, batch_size):
    device = next(model.parameters()).device
    batches = loader(Films(paths, side), batch_size, device)
    return torch.cat([model(batch.to(device, non_blocking=True)).softmax(dim=1) for batch in batches]).cpu()


def loader(films, batch_size, device, **options):
    """Workers feed a GPU. On a CPU they would only take its cores."""
    if device.type == "cuda":
        options |= {"num_workers": min(8, os.cpu_count()), "pin_memory": True}
    return DataLoader(films, batch_size, **options)


if __name__ == "__main__":
    weights, arch, side, folder, batch_size = sys.argv[1:]
    network = timm.create_model(arch, num_classes=2).eval()
    network.load_state_dict(torch.load(weights))
    network.to("cuda" if torch.cuda.is_available() else "cpu")
    print(len(score(network, sorted(Path(folder).rglob("*.*")), int(side), int(batch_size))))

"""The lung swap and the edits, on models whose reliance is known in closed form."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from cues import BY_CAUSE, CUES, opacities
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from torch import nn

import overread as ov
from overread.checks.handling import PROBES
from overread.edits.regions import REGIONS, regions_of
from overread.edits.swap import dilated, feathered, widened, with_surroundings
from overread.probes.swap import class_pairs, pair_films

SIDE = 48


def two_lungs(count):
    masks = torch.zeros(count, SIDE, SIDE, dtype=torch.bool)
    masks[:, 12:36, 9:19] = masks[:, 12:36, 29:39] = True
    return masks


class TwoPixels(nn.Module):
    """One logit, from a pixel in a lung and one in a corner."""

    def __init__(self, lung, corner, both=0.0):
        super().__init__()
        self.weights = nn.Parameter(torch.tensor([lung, corner, both]))

    def forward(self, inputs):
        lung = inputs[:, 0, 24, 14]
        corner = inputs[:, 0, 1, 1]
        return torch.stack([lung, corner, lung * corner], dim=1) @ self.weights


def films(count=80, corner_gap=1.0, noise=0.0):
    labels = torch.arange(count) % 2
    inputs = noise * torch.randn(count, 1, SIDE, SIDE)
    inputs[:, 0, 24, 14] += labels
    inputs[:, 0, 1, 1] += corner_gap * labels
    return inputs, two_lungs(count), labels


@pytest.mark.parametrize(
    ("weights", "share"), [((1.0, 0.0), 0), ((0.0, 1.0), 1), ((3.0, 1.0), 0.25), ((1.0, 0.0, 1.0), 0.25)]
)
def test_the_outside_share_is_the_two_player_shapley_share(weights, share):
    swap = ov.lung_swap(TwoPixels(*weights), *films())
    assert (swap.outside_share, swap.low, swap.high) == pytest.approx((share,) * 3, abs=1e-6)


def test_the_interval_covers_the_true_share_as_often_as_it_says():
    swaps = [ov.lung_swap(TwoPixels(3.0, 1.0), *films(60, noise=0.5)) for _ in range(150)]
    assert 0.9 <= np.mean([each.low < 0.25 < each.high for each in swaps]) <= 0.99


def test_copies_of_a_patients_film_do_not_narrow_the_interval():
    model = TwoPixels(3.0, 1.0)
    once = films(60, noise=0.5)
    copies = [each.repeat_interleave(6, dim=0) for each in once]
    patients = [f"p{row // 6}" for row in range(360)]
    swaps = [ov.lung_swap(model, *arguments) for arguments in (once, [*copies, patients], copies)]
    plain, grouped, ungrouped = (swap.high - swap.low for swap in swaps)
    assert grouped == pytest.approx(plain, rel=0.35)
    assert ungrouped < 0.6 * grouped


def test_a_model_that_does_not_separate_the_classes_has_no_share():
    swap = ov.lung_swap(TwoPixels(0.0, 1.0), *films(corner_gap=0, noise=1))
    assert np.isnan([swap.outside_share, swap.low, swap.high]).all()


def test_each_pair_is_scored_by_its_own_two_classes():
    labels = torch.arange(90) % 3
    inputs = torch.zeros(90, 3, SIDE, SIDE)
    inputs[range(90), labels, 24, 14] = 3
    inputs[range(90), labels, 1, 1] = 1
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    swap = ov.lung_swap(model, inputs, two_lungs(90), labels)
    assert swap.outside_share == pytest.approx(0.25)
    assert {(int(p), int(q)) for p, q in zip(labels[swap.pairs.p], labels[swap.pairs.q], strict=True)} == {
        (1, 0),
        (2, 0),
        (2, 1),
    }


def test_the_callers_model_and_inputs_are_left_alone_and_bad_masks_left_out():
    model = TwoPixels(3.0, 1.0).train()
    (inputs, masks, labels) = films()
    masks[0] = False
    masks[1] = True
    before = inputs.clone()
    swap = ov.lung_swap(model, inputs, masks.numpy().astype(np.uint8) * 255, labels.tolist())
    assert (swap.outside_share, len(swap.pairs)) == (pytest.approx(0.25), 39)
    assert model.training
    assert torch.equal(inputs, before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, m, y: (x, m[:, :24], y), "masks"),
        (lambda x, m, y: (x, m, y[1:]), "one label"),
        (lambda x, m, y: (x, m, y + 1), "class numbers"),
        (lambda x, m, y: (x, m, y * 0), "two classes"),
        (lambda x, m, y: (x * torch.nan, m, y), "not finite"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ov.InputError, match=message):
        ov.lung_swap(TwoPixels(1.0, 1.0), *change(*films()))


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), min_size=1, max_size=40))
def test_within_two_classes_no_film_is_paired_twice_and_no_patient_is_in_two_patient_pairs(rows):
    labels, patients = np.array(rows).T
    everyone = pair_films(labels, patients)
    assert (labels[everyone.p] > labels[everyone.q]).all()
    for classes in class_pairs(labels):
        pairs = everyone[everyone.of_classes(labels, classes)]
        used = np.r_[pairs.p, pairs.q]
        numbers = np.r_[pairs.patient_pair, pairs.patient_pair]
        assert len(set(used)) == len(used)
        assert len(set(zip(patients[used], numbers, strict=True))) == len(set(patients[used]))
        assert pairs.patient_pair[: len(set(numbers))].tolist() == sorted(set(numbers))


def test_a_swap_keeps_all_of_a_films_lungs_and_none_of_the_donors():
    own = two_lungs(1)
    donors = two_lungs(1).roll((5, 3), (1, 2))
    joined = with_surroundings(torch.ones(1, 1, SIDE, SIDE), own, torch.zeros(1, 1, SIDE, SIDE), donors)[0, 0]
    distance = ndimage.distance_transform_cdt(~(own | donors)[0].numpy())
    assert (joined[distance == 0] == 1).all()
    assert (joined[distance > 2] == 0).all()


def test_regions_lie_where_their_names_say_and_tile_the_film():
    places = regions_of(two_lungs(1))
    spots = {
        "corners": (2, 45),
        "border": (24, 1),
        "shoulders": (8, 14),
        "abdomen": (41, 24),
        "mediastinum": (24, 24),
    }
    assert {name: REGIONS[places[0][spot]] for name, spot in spots.items()} == {
        name: name for name in REGIONS
    }
    assert torch.allclose(sum(feathered(places == place) for place in range(len(REGIONS))), torch.tensor(1.0))


@pytest.mark.parametrize("probe", PROBES[:4], ids=lambda probe: probe.name)
def test_handling_changes_a_film_a_little(probe):
    film = torch.tensor(ndimage.gaussian_filter(torch.rand(SIDE, SIDE).numpy(), 1))[None, None]
    batch = SimpleNamespace(images=film, films=SimpleNamespace(images=lambda: film), device=film.device)
    assert 0 < (probe.edit(batch) - film).abs().mean() < 0.03


def test_zooming_and_padding_scale_the_lungs_by_a_tenth():
    lungs = SimpleNamespace(images=two_lungs(1)[:, None].float())
    areas = [float(probe.edit(lungs).sum() / lungs.images.sum()) for probe in PROBES[4:]]
    assert areas == pytest.approx([1.1**2, 0.9**2], abs=0.02)


@pytest.mark.parametrize("name", [name for name, cue in CUES.items() if cue not in BY_CAUSE["framing"]])
def test_a_cue_grows_with_its_strength(name):
    film = 0.3 + 0.3 * torch.rand(1, 1, SIDE, SIDE)
    masks = two_lungs(1)
    none, faint, strong = (
        (CUES[name](film, masks, each, np.random.default_rng(0)) - film).abs() for each in (0, 0.3, 1)
    )
    assert none.sum() == 0 < faint.sum() < strong.sum()
    assert (strong[:, 0][~masks].sum() == 0) == (name in ("clip", "catheter", "electrode", "staples"))


def test_planted_disease_crosses_the_lungs_edge_only_when_asked():
    blank = torch.zeros(20, 1, SIDE, SIDE)
    masks = two_lungs(20)
    beyond = widened(masks) < 1
    confined, crossing = (opacities(blank, masks, each, np.random.default_rng(0)) for each in (False, True))
    assert confined[beyond].sum() == 0 < crossing[beyond].sum()


@pytest.mark.parametrize("reach", [1, 2, 3, 6, 13])
def test_dilation_equals_max_pooling(reach):
    values = torch.randn(3, 1, 20, 31, generator=torch.Generator().manual_seed(reach))
    assert torch.equal(
        dilated(values, reach), torch.nn.functional.max_pool2d(values, 2 * reach + 1, 1, reach)
    )

"""How a config is decided, and where a guess stops."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from torch import nn

import overread as ov
from overread.classifier.assumptions import require_settled, require_varying
from overread.classifier.classifiers import classifier_of
from overread.classifier.config import ModelConfig, PartialConfig
from overread.classifier.loaded import LoadedModel
from overread.classifier.module import ClassLogits, class_logits
from overread.classifier.resolve import resolve
from overread.data.framing import resized
from overread.errors import InputError
from overread.measures.classification import calls
from overread.models.foreign import black_box
from overread.runtime import ON_CPU

FED = PartialConfig(size=(16, 16), mean=(0,), std=(1,))
FINDINGS = ("Mass", "Nodule", "Edema")


def linear(outputs, *after, **fields):
    layers = [nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(48, outputs), *after]
    return LoadedModel("model", nn.Sequential(*layers), **fields)


def chance_of_finding(config, outputs):
    return class_logits(torch.tensor([outputs]), config).softmax(1)[0, -1].item()


def test_the_user_outranks_the_file_which_outranks_its_librarys_habit():
    stated = PartialConfig(size=(32, 32), mean=(0.1,), std=(0.2,))
    model = linear(2, stated=stated, usual=PartialConfig(mean=(0.9,), interpolation="nearest"))
    config = resolve(model, PartialConfig(std=(0.3,)))
    assert (config.input.size, config.input.mean, config.input.std) == ((32, 32), (0.1,) * 3, (0.3,) * 3)
    assert config.input.interpolation == "nearest"
    sources = [config.sources[name] for name in ("std", "mean", "interpolation", "kind")]
    assert sources == ["user", "file", "assumed", "confirmed"]
    assert ModelConfig.model_validate_json(config.model_dump_json()) == config


@pytest.mark.parametrize(
    ("outputs", "user", "flag"),
    [
        (2, replace(FED, size=None), "--size"),
        (2, replace(FED, std=None), "--mean and --std"),
        (2, replace(FED, finding="Effusion"), "--classes"),
        (3, replace(FED, names=FINDINGS), "model.head"),
        (3, replace(FED, names=FINDINGS, finding="Mass"), "model.head"),
    ],
)
def test_a_guess_makes_no_call_until_labelled_films_have_borne_it_out(outputs, user, flag):
    model = linear(outputs)
    config = resolve(model, user)
    for audited in (False, True):
        with pytest.raises(InputError, match=flag):
            require_settled(model, config, audited)
    require_settled(model, config.confirmed(), audited=True)


def test_outputs_that_nothing_names_are_never_called_a_disease():
    assert resolve(linear(1), FED).decision.classes == ("class 0", "class 1")
    assert resolve(linear(2), FED).decision.classes == ("class 0", "class 1")


@pytest.mark.parametrize(
    ("names", "expected"),
    [(("Normal", "Covid"), 0.8), (("Covid", "Normal"), 0.2), (("Covid",), 0.8), (("Normal",), 0.2)],
)
def test_one_output_is_the_score_of_the_last_class_named(names, expected):
    config = resolve(linear(1, nn.Sigmoid()), replace(FED, names=names), classes=("Normal", "Covid"))
    assert chance_of_finding(config, [0.8]) == pytest.approx(expected)


@pytest.mark.parametrize(("task", "expected"), [("multilabel", 0.5), ("multiclass", 1 / (1 + 2 * np.e))])
def test_a_finding_gets_a_sigmoid_or_a_softmax_as_its_head_is(task, expected):
    config = resolve(linear(3), replace(FED, names=FINDINGS, finding="nodule", task=task))
    assert chance_of_finding(config, [1.0, 0.0, 1.0]) == pytest.approx(expected)


@pytest.mark.parametrize("names", [FINDINGS[:2], ("No Finding", *FINDINGS)])
def test_too_few_or_too_many_names_are_refused_with_both_counts(names):
    with pytest.raises(InputError, match=f"3 outputs.* {len(names)}"):
        resolve(linear(3, nn.Sigmoid()), replace(FED, names=names, finding="Nodule"))


@pytest.mark.parametrize("after", [nn.Sigmoid(), nn.Softmax(dim=1)])
def test_a_probability_that_equals_the_threshold_is_flagged(after):
    count = 1 if isinstance(after, nn.Sigmoid) else 2
    model = linear(count, after)
    audited = resolve(model, FED)
    for code in range(1, 255):
        config = resolve(model, PartialConfig(threshold=code / 256), audited)
        outputs = torch.tensor([[256 - code, code], [257 - code, code - 1]])[:, -count:] / 256
        logits = class_logits(outputs, config).numpy()
        assert calls(logits[None], np.array([config.decision.threshold])).tolist() == [[1, 0]]


def test_a_probability_past_one_is_no_score():
    config = resolve(linear(1, nn.Sigmoid()), FED)
    assert np.isnan(chance_of_finding(config, [1.7]))


@pytest.mark.parametrize("outputs", [1, 2])
def test_reading_the_outputs_keeps_deep_shap_exact(outputs):
    model = linear(outputs)
    films = torch.rand(3, 3, 16, 16)
    maps = ov.deep_shap(ClassLogits(model, resolve(model, FED)), films[:1], films[1:])
    assert maps.residual.abs().max() < 1e-5


def test_a_softmax_over_one_output_is_refused():
    model = linear(1, nn.Softmax(dim=1))
    config = resolve(model, FED)
    with pytest.raises(InputError, match="same output"):
        require_varying(model.name, ClassLogits(model, config), [config])


@pytest.mark.parametrize(
    ("other", "both_values"),
    [
        ({"size": (24, 24)}, "16,16.*24,24"),
        ({"resize": 20}, "16.*20"),
        ({"keep_aspect": True}, "False.*True"),
        ({"interpolation": "nearest"}, "bilinear.*nearest"),
        ({"mean": (0.5,)}, "0,0,0.*0.5,0.5,0.5"),
        ({"names": FINDINGS[::-1]}, "Mass,Nodule,Edema.*Edema,Nodule,Mass"),
        ({"finding": "Edema"}, "Mass.*Edema"),
        ({"output": 2}, "0.*2"),
        ({"kind": "logits"}, "probabilities.*logits"),
        ({"task": "multiclass"}, "multilabel.*multiclass"),
        ({"transform": np.asarray}, "no transform"),
    ],
)
def test_a_flag_may_repeat_an_audit_but_not_contradict_it(other, both_values):
    model = linear(3, nn.Sigmoid())
    user = replace(FED, names=FINDINGS, finding="Mass")
    audited = resolve(model, user)
    assert resolve(model, user, audited) == audited
    with pytest.raises(InputError, match=both_values):
        resolve(model, PartialConfig(**other), audited)


def test_another_transform_than_the_audits_is_refused():
    def shrunk(method):
        return lambda image: np.asarray(image.resize((16, 16), method)).transpose(2, 0, 1) / 255

    model = linear(2)
    audited = resolve(model, PartialConfig(transform=shrunk(2)))
    assert resolve(model, PartialConfig(transform=shrunk(2)), audited) == audited
    for transform in (shrunk(0), None):
        with pytest.raises(InputError, match="transform"):
            resolve(model, PartialConfig(transform=transform), audited)


def test_stored_work_stands_for_the_same_weights_but_never_for_a_function():
    def key(model):
        return classifier_of(model, resolve(model, replace(FED, kind="logits")), ON_CPU).fingerprint

    module = linear(2)
    function = LoadedModel("function", black_box(module.module))
    assert key(module) == key(module) != key(linear(2))
    assert key(function) != key(function)


def test_bfloat16_weights_are_run_and_left_as_they_are():
    model = linear(2)
    model.module.bfloat16()
    classifier = classifier_of(model, resolve(model, FED), ON_CPU)
    assert classifier.load()(torch.rand(1, 3, 16, 16)).dtype == torch.float32
    assert model.module[2].weight.dtype == torch.bfloat16


@pytest.mark.parametrize(("name", "theirs"), [("opencv", cv2.INTER_LINEAR), ("area", cv2.INTER_AREA)])
def test_films_are_shrunk_as_opencv_shrinks_them(name, theirs):
    film = np.random.default_rng(0).integers(0, 256, (317, 450), np.uint8)
    gaps = resized(film, 64, 96, name).astype(int) - cv2.resize(film, (96, 64), interpolation=theirs)
    assert np.abs(gaps).max() <= 1

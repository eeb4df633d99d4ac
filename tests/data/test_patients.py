"""Whose film each is, and that no patient's name or number reaches what is shared."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from dicom_files import radiograph, save
from test_folders import tree

from overread.data.metadata import shareable
from overread.data.phantoms import write_phantoms
from overread.data.reading import Reading
from overread.data.sources import list_films
from overread.data.splits import groups_of
from overread.errors import InputError


def patients_of(root, names, **reading):
    listing = list_films(tree(root, *names), Reading(**reading))
    return listing.table.set_index("path")["patient"][list(names)].tolist(), listing.patient_rule


@pytest.mark.parametrize(
    ("form", "rule"),
    [
        ("{label}/patient{number:03}_{film}.png", "numbered"),
        ("{label}/Subject-{number} {film}.jpg", "numbered"),
        ("{label}/P{number:03}{film}.png", "numbered"),
        ("{label}/patient{number:05}/study1/{film}.jpg", "numbered"),
        ("{label}/{number:08}_00{film}.png", "NIH"),
        ("{label}/DOE {number}/{film}.png", "one folder"),
        ("train/{label}/DOE {number}/images/{film}.png", "one folder"),
    ],
)
def test_patients_that_show_in_the_path_stay_together(tmp_path, form, rule):
    films = "12" if rule == "NIH" else "ab"
    names = [form.format(label="xy"[n % 2], number=n, film=film) for n in range(10) for film in films]
    patients, said = patients_of(tmp_path, names)
    assert pd.factorize(pd.Series(patients))[0].tolist() == np.repeat(range(10), 2).tolist()
    assert rule in said


@pytest.mark.parametrize(
    "form",
    [
        "{label}/IM-{number:04}-0001.jpeg",
        "{label}/train-{number:04}.png",
        "{label}/spat{number}.png",
        "{label}/{kind}/{number}.png",
        "{label}/case1/{number}.png",
    ],
)
def test_names_that_only_look_like_patients_are_not_trusted(tmp_path, form):
    names = [form.format(label="xy"[n % 2], kind=("viral", "other")[n // 2 % 2], number=n) for n in range(20)]
    assert patients_of(tmp_path, names) == ([""] * 20, "")


def test_chexperts_paths_in_any_table_name_the_patient_and_the_view(tmp_path):
    names = [f"patient0000{n}/study1/view{view}.jpg" for n in (1, 2) for view in ("1_frontal", "2_lateral")]
    (tree(tmp_path, *names) / "mine.csv").write_text(
        "path,label\n" + "".join(f"{name},1\n" for name in names)
    )
    assert list_films(tmp_path / "mine.csv").table["patient"].tolist() == ["patient00001", "patient00002"]


def test_the_user_can_give_the_rule(tmp_path):
    names = ["x/7_a.png", "x/7_b.png", "y/8_a.png"]
    assert patients_of(tmp_path, names, patient_pattern=r"(\d+)_") == (["7", "7", "8"], "--patient-pattern")
    assert len(set(patients_of(tmp_path, names, one_film_per_patient=True)[0]) - {""}) == 3
    with pytest.raises(InputError, match="not a regular expression"):
        patients_of(tmp_path, names, patient_pattern="(")


@pytest.mark.parametrize("placeholder", ["ANONYMOUS", "123456"])
def test_one_id_for_all_is_no_patient(tmp_path, placeholder):
    for index in range(12):
        film = radiograph(np.full((4, 4), index, np.uint16), PatientID=placeholder, StudyInstanceUID="1.2.3")
        save(film, tmp_path / f"{'xy'[index % 2]}/{index}")
    table = list_films(tmp_path).table
    assert set(table["patient"]) == {""}
    assert groups_of(table).nunique() == 12


def test_roboflows_copies_of_a_film_are_one_group(tmp_path):
    names = [
        f"{label}/{n}_png.rf.{label}{n}{copy}f.jpg" for label in "xy" for n in range(3) for copy in range(3)
    ]
    assert groups_of(list_films(tree(tmp_path, *names)).table).value_counts().tolist() == [3] * 6


@pytest.mark.parametrize(
    "names", [("DOE_JANE", "ROE_RICHARD", "POE_ANN"), ("normal_884210", "normal_884211")]
)
def test_folders_of_patients_pngs_never_pass_for_classes(cli, phantoms, tmp_path, names):
    for place, film in enumerate(sorted((phantoms / "films/test").rglob("*.png"))):
        folder = tmp_path / "export" / names[place % len(names)]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(film, folder)
    for command in ("check", "study"):
        assert "may be patients" in cli(command, tmp_path / "export", "--out", tmp_path / command, status=2)
    cli("check", tmp_path / "export", "--out", tmp_path / "check", "--one-film-per-patient")


@pytest.mark.parametrize(
    "style",
    [
        "%Y-%m-%d",
        "%Y%m%d",
        "%Y%m%d.0",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%Y-%m-%d %H:%M",
    ],
)
def test_a_date_is_shared_only_as_early_middle_or_late(style):
    days = pd.to_datetime(["2021-01-12", "2021-02-25", "2021-03-01"]).repeat(12)
    table = pd.DataFrame({"metadata:taken": [*days.strftime(style), ""], "group": range(37)})
    assert shareable(table)["metadata:taken"].tolist() == [
        *["early"] * 12,
        *["middle"] * 12,
        *["late"] * 12,
        "",
    ]


@pytest.mark.parametrize(
    "names", [["1.2.3", "1.2.10"], ["Ward 3 2021", "Ward 4 2021"], ["2020", "2021"], ["2021-03", "2021-04"]]
)
def test_what_only_looks_like_a_day_keeps_its_name(names):
    table = pd.DataFrame({"metadata:kind": names * 12, "group": range(24)})
    assert shareable(table)["metadata:kind"].tolist() == names * 12


def test_only_values_that_many_patients_hold_are_shareable():
    table = pd.DataFrame({"group": np.arange(120) // 2})
    table["metadata:name"] = "DOE " + table["group"].astype(str)
    table["metadata:weight"] = (50 + table["group"]).astype(str) + " kg"
    table["metadata:ward"] = np.where(table["group"] < 9, "rare", "usual")
    assert {name.removeprefix("metadata:"): set(values) for name, values in shareable(table).items()} == {
        "name": {""},
        "weight": {"low", "middle", "high"},
        "ward": {"", "usual"},
    }


@pytest.mark.usefixtures("no_report")
def test_external_films_of_the_studys_own_patients_are_left_out(cli, study_arguments, phantoms, tmp_path):
    write_phantoms(tmp_path / "other", tmp_path / "masks", {"testing": 20}, 64)
    for name, root in (("own", phantoms / "films"), ("other", tmp_path / "other")):
        paths = sorted(root.rglob("*.png"), key=lambda path: path.name)
        rows = [(path, path.parent.name, f"MRN{place}") for place, path in enumerate(paths)]
        table = pd.DataFrame(rows, columns=["path", "label", "patient"])
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    table.assign(patient=table["patient"].mask(table.index >= 6, "new" + table["patient"])).to_csv(
        tmp_path / "some.csv"
    )

    def run(external, *more, status=0):
        lean = ("--seeds", "1", "--depth", "frozen", "--set=explain.methods=[]", "--set=probe.pairs=0")
        words = study_arguments(
            tmp_path / "run", *lean, "--external", tmp_path / external, *more, data=tmp_path / "own.csv"
        )
        printed = cli(*words, status=status)
        return (
            printed
            if status
            else json.loads((tmp_path / "run/results.json").read_text())["external_data"]["left_out"]
        )

    assert "external.unrelated_ids" in run("other.csv", status=2)
    assert run("other.csv", "--set=external.unrelated_ids=true") == {}
    assert run("some.csv") == {"patients with the same ids as in the study's data": 6}


@pytest.mark.parametrize(
    "subjects", [("sub-S031", "sub-S032"), ("Patient_A1", "Patient_B1"), ("sub-S031", "x")]
)
def test_names_that_tell_a_subject_count_among_films_of_one_patient_each(tmp_path, subjects):
    first, second = subjects
    names = [f"train/a/{first}_1.png", f"test/a/{first}_2.png", f"test/a/{second}_1.png", "test/b/1.png"]
    patients, _ = patients_of(tmp_path, names, one_film_per_patient=True)
    assert pd.factorize(pd.Series(patients))[0].tolist() == [0, 0, 1, 2]

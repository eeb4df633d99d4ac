"""A date that tells the label, however it is written."""

import numpy as np
import pandas as pd
import pytest

from overread.data.metadata import EXTRA
from overread.data_checks import headers


@pytest.mark.parametrize(
    ("form", "apart"),
    [
        ("%b %Y", "31D"),
        ("%m/%Y", "31D"),
        ("%a %d %b %Y", "3D"),
        ("%H:%M %d/%m/%Y", "31D"),
        ("%d/%m/%Y", "3D"),
    ],
)
def test_the_later_films_being_the_sick_ones_fails(form, apart):
    dates = pd.date_range("2010-01-01", periods=120, freq=apart).strftime(form)
    table = pd.DataFrame({EXTRA + "when": dates, "target": np.arange(120) // 60, "group": np.arange(120)})
    finding = headers.judge(headers.measure(table), 60)
    assert finding.status == "fail"
    assert finding.estimate.value > 0.95

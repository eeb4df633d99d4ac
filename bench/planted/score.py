"""Error rates of the shortcut finding, and of IOLAR alone, from the stored trials."""

import numpy as np
import pandas as pd
from run import RESULTS
from scipy.stats import binomtest

from overread.checks.shortcut import shortcut_status
from overread.measures.intervals import Estimate

COSTLY = 0.05  # a model has a shortcut if reversing its cue costs this much AUC
FALSE_ALARMS = 0.05


def read(part):
    trials = pd.read_csv(RESULTS / f"{part}.csv", dtype={"cue": str, "remedy": str}).fillna(
        {"cue": "", "remedy": ""}
    )
    statuses = [shortcut_status(Estimate(t.share, t.low, t.high, ()), t.pairs) for t in trials.itertuples()]
    return trials.assign(shortcut=trials["auc"] - trials["reversed_auc"] >= COSTLY, status=statuses)


def rate(hits):
    low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return f"{hits.sum()} of {len(hits)}, {hits.mean():.1%} ({low:.1%} to {high:.1%})"


def report(name, trials, iolar_bar):
    cheats, clean = trials[trials["shortcut"]], trials[~trials["shortcut"]]
    print(f"\n{name}: {len(trials)} models, {(trials['depth'] != 'frozen').sum()} of them fine-tuned")
    for label, group in {
        "shortcut models": cheats,
        "clean models": clean,
        "  with no cue": clean[(clean["cue"] == "") & ~clean["crossing"]],
        "  with disease over the edge": clean[clean["crossing"]],
        "  with a cue that costs little": clean[clean["cue"] != ""],
    }.items():
        if len(group):
            print(
                f"{label}: failed {rate(group['status'] == 'fail')}; passed "
                f"{rate(group['status'] == 'pass')}; low IOLAR {rate(group['iolar'] < iolar_bar)}"
            )
    missed = cheats[cheats["status"] != "fail"]
    print(
        "Missed:",
        missed[["cue", "strength", "arch", "depth", "auc", "reversed_auc", "share", "status"]].to_string(),
        sep="\n",
    )


def main():
    development, held_out, inside = map(read, ("development", "held-out", "inside-lungs"))
    iolar_bar = np.quantile(development["iolar"][~development["shortcut"]], FALSE_ALARMS)
    print(
        f"IOLAR is low under {iolar_bar:.3f}, as it is for {FALSE_ALARMS:.0%} of the development "
        "part's clean models."
    )
    report("Development", development, iolar_bar)
    report("Held out", held_out, iolar_bar)
    report("A cue inside the lungs", inside, iolar_bar)
    report("Held out, with that cue", pd.concat([held_out, inside]), iolar_bar)

    trials = read("remedies")
    clean = trials[trials["cue"] == ""].set_index("seed")["auc"]
    cued = trials[trials["cue"] != ""].assign(gap=lambda each: each["reversed_auc"] - each["seed"].map(clean))
    print("\nAUC with the cue reversed, less the clean model's:")
    print(
        cued.pivot(index=["depth", "cue"], columns="remedy", values="gap")
        .rename(columns={"": "none"})
        .round(3)
    )


if __name__ == "__main__":
    main()

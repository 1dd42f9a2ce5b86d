"""Does the shift score rank slides by the accuracy that they really lose, and flag other organs?

    python benchmarks/shift.py DATA SHIFT=MODEL [SHIFT=MODEL ...]

Each MODEL was trained on the source of that shift of `adaptation_data.py`; for `colon-tissue`, the
shift is `all`, whose slides are its own training data. A case's drop is the accuracy that its mix
of classes would have at home, less the accuracy that it has. "Before" is the score of 0.1.0.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shift_cases as cases
from adaptation_data import HOSPITALS, Split, split_of
from peers import WORK
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import roc_auc_score

import stainshift
from stainshift.inference.domain_distance import Traits, appearance_of, counted
from stainshift.inference.sensitivity import sensitivity_of
from stainshift.inference.unfamiliarity import unfamiliarity
from stainshift.models.appearance import FeatureClusters
from stainshift.models.calls import uncertainty

REAL, CHANGED = ["home slide", "away slide"], ["stain", "detail"]
HARMLESS, HARMFUL = 0.05, 0.15
PARTS = ["shift", "stain", "sharpness", "scale", "features"]


def split_for(shift, data):
    if shift != "all":
        return split_of(shift, data, 0)
    tiles = pd.read_csv(table := Path(data, "kather2016", "tiles.csv"))
    tiles = tiles.assign(path=[table.parent / name for name in tiles.path])
    shuffled = tiles.sample(frac=1, random_state=0)
    return Split(shuffled[:1024], shuffled[1024:], tiles[:0], tiles[:0], 0)


def former_clusters(features):
    """0.1.0's: the cosine distance from the nearest of 16 centres."""
    centred = features - (mean := features.mean(axis=0))
    kinds = KMeans(16, random_state=0).fit(centred / np.linalg.norm(centred, axis=1)[:, None])
    centres = kinds.cluster_centers_[np.bincount(kinds.labels_) >= 20]
    usual, unusual = np.quantile(cdist(centred, centres, "cosine").min(axis=1), (0.5, 0.95))
    rows = np.vstack([mean, centres]).astype("<f2").tobytes()
    return FeatureClusters(width=len(mean), rows=rows, usual=usual, unusual=unusual)


def appearances(model, source):
    patches = model.encoder.sized(cases.case_of("", "", source, 1024).patches)
    features, own = model.encoder(patches), model.config.context.appearance
    slides = [
        Traits(colour, sharp) for colour, sharp in zip(own.colours, own.sharpness, strict=True)
    ]
    now = appearance_of(slides, own.mpp, features, sensitivity_of(model.predictor(), patches))
    before = now.model_copy(update={"features": former_clusters(features), "tolerance": None})
    return {"before": before, "now": now}


def measured(model, shift, data):
    """Each case with its traits and features, which are kept between runs."""
    if (kept := WORK / "shift" / f"{shift}-{model.digest[:12]}.pkl").exists():
        return pd.read_pickle(kept)
    split, organ = split_for(shift, data), "lymph node" if shift in HOSPITALS else "colon"
    away = split.test if shift in HOSPITALS else pd.concat([split.target, split.test])
    labs = {"home": split.home, "away": away}
    found = []
    for case in (
        *(cases.case_of(n, n, cases.balanced(t, 800), 999) for n, t in labs.items() if len(t)),
        *(case for n, t in labs.items() for case in cases.real_slides(f"{n} slide", t)),
        *cases.single_classes(split.home),
        *cases.changed(split.home),
        *cases.other_organs(organ, data),
    ):
        patches = model.encoder.sized(case.patches)
        traits = Traits.of(patches[:64], model.config.spacing_um_px * case.coarser)
        turned = model.predictor()(np.rot90(patches[:24], 1, (1, 2)))
        found.append((replace(case, patches=None), traits, model.encoder(patches), turned))
    kept.parent.mkdir(parents=True, exist_ok=True)
    pd.to_pickle(found, kept)
    return found


def scores(model, found, known):
    rows, recall = [], None
    for case, traits, features, turned in found:
        probabilities, row = model.head(features), {"kind": case.kind, "name": case.name}
        if case.labels is not None:
            is_right = np.array(model.classes)[probabilities.argmax(axis=1)] == case.labels
            if case.kind == "home":
                recall = pd.Series(is_right).groupby(case.labels).mean()
            row["drop"] = recall[case.labels].mean() - is_right.mean()
            if case.kind in ("home", "away"):
                row["uncertainty AUROC"] = roc_auc_score(~is_right, uncertainty(probabilities))
                unfamiliar = unfamiliarity(features, known["now"].features)
                row["unfamiliarity AUROC"] = roc_auc_score(~is_right, unfamiliar)
                row["accuracy"] = is_right.mean()
        for when, each in known.items():
            parts = traits.with_features(features[:64], each).distances(each)
            parts["shift"] = max((counted(parts) if when == "now" else parts).values())
            row |= {f"{name} {when}": value for name, value in parts.items()}
        row["low confidence"] = 1 - probabilities.max(axis=1).mean()
        row["change when turned"] = np.abs(turned - probabilities[:24]).mean()
        rows.append(row)
    return pd.DataFrame(rows)


def correlations(table):
    names = [f"{part} {when}" for part in PARTS for when in ("before", "now")]
    names += ["low confidence", "change when turned"]
    groups = {"real slides": REAL, "changed tiles": CHANGED, "both": REAL + CHANGED}
    columns = {
        group: table[table.kind.isin(kinds)][[*names, "drop"]].corr("spearman")["drop"][names]
        for group, kinds in groups.items()
    }
    return pd.DataFrame(columns).round(2)


def flags(table):
    real, changed = table.kind.isin(REAL), table.kind.isin(CHANGED)
    groups = {
        "wrong organ": table.kind == "wrong organ",
        "real slide, harmed": real & (table["drop"] > HARMFUL),
        "changed tiles, harmed": changed & (table["drop"] > HARMFUL),
        "real slide, unharmed": real & (table["drop"] < HARMLESS),
        "changed tiles, unharmed": changed & (table["drop"] < HARMLESS),
        "one class, at home": table.kind == "one class",
    }
    flagged = table[["shift before", "shift now"]] > 1
    return pd.DataFrame({n: {"of": of.sum(), **flagged[of].sum()} for n, of in groups.items()}).T


def main(data, *pairs):
    tables = []
    for shift, name in (pair.split("=") for pair in pairs):
        model = stainshift.load_classifier(name)
        known = appearances(model, split_for(shift, data).source)
        tables.append(table := scores(model, measured(model, shift, data), known))
        print(f"\n## {model.name} on {shift}: {known['now'].tolerance}\n")
        print(correlations(table).T.to_string(), flags(table).T.to_string(), sep="\n")
        columns = ["name", "shift before", "shift now", "features before", "features now"]
        print(table[table.kind == "wrong organ"][columns].set_index("name").T.to_string())
        print(table.set_index("name").filter(regex="AUROC|accuracy").dropna().round(2))
    print("\n## All the models' cases together\n")
    print(correlations(every := pd.concat(tables, ignore_index=True)), flags(every), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

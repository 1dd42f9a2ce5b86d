"""The results of `adaptation.py` as Markdown."""

import pandas as pd


def show(title, table):
    print(f"\n### {title}\n\n| | {' | '.join(table.columns)} |\n|---{'|---' * table.shape[1]}|")
    for name, row in table.iterrows():
        cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {name} | {' | '.join(cells)} |")


def mean_and_spread(values):
    return f"{values.mean():.1f}" + f" ± {values.std():.1f}" * (len(values) > 1)


def ren_tables(results):
    seen = results[results.part == "adapted on"]
    table = seen.pivot_table("patches", "row", "second", mean_and_spread)
    for part, rows in results.groupby("part"):
        for level in ("patches", "regions"):
            table[f"{level}, {part}"] = rows.pivot_table(level, "row", "second").mean(axis=1)
    show("Ren et al., Table 4", table.sort_values("patches, adapted on"))
    for part in ("adapted on", "held out"):
        error = 100 - table[f"patches, {part}"]
        if {"auto", "auto, no source", "siamese"} <= set(error.index):
            gain = error["unadapted"] - error
            print(
                f"\n{part}: auto's error is {error['auto'] / error['unadapted']:.2f}x unadapted "
                f"and {error['auto'] / error['siamese']:.2f}x Siamese; without source data it has "
                f"{gain['auto, no source'] / gain['auto']:.0%} of the gain."
            )


def safety_tables(results):
    for part, rows in results.groupby("part"):
        for figure in ("patches", "accuracy"):
            show(f"Odd targets: {figure}, {part}", rows.pivot_table(figure, "first", "row"))


def wagner_tables(results):
    name = results["first"].where(results.test != "in-domain", "in-domain, geometric")
    by_run = results.groupby([name.rename("bar"), "second", "seed"])[["PR-AUC", "F1"]].mean()
    for figure in ("PR-AUC", "F1"):
        table = by_run.pivot_table(figure, "bar", "second", mean_and_spread)
        table["mean"] = by_run.groupby("bar")[figure].mean()
        show(f"Wagner et al., Figure 4: {figure}, by training site", table)


def print_tables(results):
    figures = results.columns.intersection(["patches", "regions", "accuracy", "PR-AUC", "F1"])
    results = results.reset_index(drop=True)
    results[figures] = 100 * results[figures].apply(pd.to_numeric)
    for names, tables in (
        (["ren", "ensembles"], ren_tables),
        (["safety"], safety_tables),
        (["wagner"], wagner_tables),
    ):
        if len(rows := results[results.experiment.isin(names)]):
            tables(rows)

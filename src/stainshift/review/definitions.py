"""What a rater is told that each class means."""

from collections.abc import Mapping, Sequence

from stainshift.core.errors import OptionError, option
from stainshift.data.label_rules import LabelRules, name_key

_USUAL = {
    ("tumour", "tumor", "tum"): "Malignant cells, such as carcinoma or a metastasis.",
    ("normal", "benign"): "Tissue with no malignant cells, reactive changes included.",
    ("adipose", "fat", "adi"): "Fat cells.",
    ("stroma", "str"): "Fibrous tissue or smooth muscle of even texture, with few other cells.",
    ("complex",): "Stroma with single tumour cells or some immune cells in it.",
    ("lymphocytes", "lympho", "lym"): "Dense immune cells, as in aggregates and follicles.",
    ("debris", "deb"): "Necrosis, haemorrhage or mucus.",
    ("mucosa",): "Normal glands of the mucosa.",
    ("empty", "background", "back"): "Glass, with no tissue.",
    ("necrosis",): "Dead tissue, with faded or fragmented nuclei.",
}


def parse_definitions(texts: Sequence[str]) -> dict[str, str]:
    pairs = [[part.strip() for part in text.split("=", 1)] for text in texts]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise OptionError(f"Write each {option('define')} as CLASS=ITS MEANING.")
    return {pair[0]: pair[1] for pair in pairs}


def definitions_of(
    names: Sequence[str], rules: LabelRules, given: Mapping[str, str]
) -> dict[str, str]:
    """The `given` words, or else how the model's classes were made, or else the usual meaning."""
    if unknown := [name for name in given if name_key(name) not in map(name_key, names)]:
        raise OptionError(
            f"{option('define')} names '{unknown[0]}', which is no class. "
            f"Choose from: {', '.join(names)}."
        )
    known = {name: text for spellings, text in _USUAL.items() for name in spellings}
    if len(names) == 2:
        known |= {name_key(f"not {name}"): f"No {name} in the square." for name in names}
    known |= {name_key(n): f"Any of: {', '.join(labels)}." for n, labels in rules.groups.items()}
    if rules.positive and rules.min_share < 0.5:
        meaning = known.get(key := name_key(rules.positive), "")
        known[key] = f"{meaning} Even in a small part of the square.".strip()
    known |= {name_key(name): text for name, text in given.items()}
    return {name: known[name_key(name)] for name in names if name_key(name) in known}

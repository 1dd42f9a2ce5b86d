"""Which encoder is safe for these labs, in plain words."""

from typing import TYPE_CHECKING

from stainshift.domain_shift.spec import RESTAININGS

if TYPE_CHECKING:
    from stainshift.domain_shift.encoders import EncoderComparison, Trial

# Conventions for `Robustness.score`, not limits that were tested in a clinic.
SAFE, MIXED = 0.8, 0.5


def rating(trial: "Trial") -> str:
    score = trial.robustness.score
    if score >= SAFE:
        return "The lab counts little"
    return "The lab counts" if score > MIXED else "The lab dominates"


def named(trial: "Trial") -> str:
    return trial.encoder + (f" after {RESTAININGS[trial.method]}" if trial.method else "")


def verdict(comparison: "EncoderComparison") -> list[str]:
    """The first sentence is the answer."""
    best, plain = comparison.trials[0], [t for t in comparison.trials if t.method is None]
    if safe := [trial.encoder for trial in plain if trial.robustness.score >= SAFE]:
        sentences, best = [f"Safe without restaining: {', '.join(safe)}."], plain[0]
        if unsafe := [trial.encoder for trial in plain if trial.robustness.score < SAFE]:
            sentences.append(f"Not safe without it: {', '.join(unsafe)}.")
    elif best.robustness.score >= SAFE:
        sentences = [f"None is safe without restaining, but {named(best)} is."]
    else:
        sentences = [f"None is safe for these labs. The closest is {named(best)}."]
    own_lab = best.robustness.own_lab
    sentences.append(
        f"With {named(best)}, {100 * own_lab.value:.0f} % of a patch’s nearest neighbours come "
        f"from its own lab, where chance would give {100 * own_lab.chance:.0f} %."
    )
    if best.robustness.score < SAFE:
        sentences.append("Train on every lab, or check a model on each lab before relying on it.")
    if (right := best.robustness.across_labs) is None:
        sentences.append(
            "No two classes are labelled in every lab, so this cannot tell a lab’s stain from a "
            "difference in its tissue, nor whether the encoder tells tissues apart at all."
        )
    else:
        sentences.append(
            f"Going by the other labs’ patches alone, it gets {100 * right:.0f} % of patches’ "
            f"classes right, where guessing would get {100 / len(comparison.classes):.0f} %."
        )
    return sentences

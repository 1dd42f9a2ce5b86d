"""The normalisation methods by name, with their titles. Importing this costs nothing."""

NORMALISERS = {
    "macenko": "Macenko",
    "spcn": "SPCN",
    "reinhard": "Reinhard",
    "staintools-macenko": "Macenko (staintools)",
    "staintools-vahadane": "SPCN (staintools)",
}

"""The normalisation methods by name, with their titles. Importing this costs nothing."""

TEXTBOOK_MACENKO = "textbook-macenko"
NORMALISERS = {
    "macenko": "Macenko",
    "spcn": "SPCN",
    "reinhard": "Reinhard",
    TEXTBOOK_MACENKO: "Macenko (textbook)",
    "staintools-macenko": "Macenko (staintools)",
    "staintools-vahadane": "SPCN (staintools)",
}

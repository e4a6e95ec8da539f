"""A few words for each warning that puts a result in doubt, to recall it without repeating it."""

from collections.abc import Iterable

# By a phrase of the warning, the gravest first. Stored runs hold warnings only as text.
GISTS = {
    "away, almost without error": "a column may leak the label",
    "Tells an answer's loss": "a column may leak a loss",
    "so their figures mean nothing": "held-out rows are copies",
    "These figures can't be trusted": "blanks may be misread",
    "the figures are wrong": "blanks may be misread",
    "is under its floor": "the floor is missed",
    "The run is unfinished": "trials are missing",
    "Policies are missing": "files are lost",
    "which flatters": "the split is too easy",
    "can flatter the figures": "the split is too easy",
    "but split at random": "the split ignores time",
    "later than the ": "the split ignores time",
    "accuracy flatters it": "a class is never the answer",
    "leans on being told": "gaps must be known ahead",
    "it does no better than": "buying gains nothing",
    "intervals cover only": "intervals are too narrow",
    "intervals may cover": "intervals may be too narrow",
    "a little biased": "labels are uneven",
    "is mostly luck": "a class is too rare",
    "These classes ": "a class is too rare",
    "each is taken as a class": "numbers are read as classes",
    "yet separate classes": "a class may be split in two",
    "like an identifier": "an identifier is a feature",
    "far from the other values": "a code may mean missing",
    "has given other values": "a feature has changed",
    "Training was probably too short": "more effort may help",
}


def gists(warnings: Iterable[str]) -> list[str]:
    text = "\n".join(warnings)
    return list(dict.fromkeys(gist for phrase, gist in GISTS.items() if phrase in text))

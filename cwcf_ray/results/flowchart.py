"""A protocol in words, with how the test rows went through it. A report draws it from this."""

from cwcf_ray.settings.base import Frozen


class Step(Frozen):
    """A question, or else an end."""

    # The test rows that come here.
    rows: int
    # The features to get before asking, and what they cost by then.
    buys: tuple[int, ...] = ()
    price: float = 0.0
    question: str = ""
    missing_is_yes: bool = False
    no: "Step | None" = None
    yes: "Step | None" = None
    # At an end: a class's position or a number, and that number's interval.
    answer: int | float = 0
    interval: tuple[float, float] | None = None
    referred: bool = False
    # The rows whose class is that one or, for a number, within the interval.
    right: int = 0

    @property
    def questions(self) -> int:
        return 1 + self.no.questions + self.yes.questions if self.no and self.yes else 0


class Protocol(Frozen):
    # The policy file that it was distilled from, and a hash of all that it was made for.
    source: str
    request: str
    # None if no question was worth asking.
    first: Step | None = None

"""All that the checker may read. None of it comes from Coterie's database or log."""

from msgspec import Struct


class Job(Struct):
    id: str
    kind: str
    way: str
    at: float
    place: str = ""  # Where its answer belongs.
    limited: int = 0  # Times that a person was asked to raise its limit.


class Exchange(Struct):
    """One request to the model, and what it replied."""

    at: float
    job: str  # A child's is its parent's, a dot and a number.
    kind: str
    step: int
    results: dict[str, str]  # By call id, for the step before.
    calls: dict[str, str]  # The tool, by call id.
    take: int  # Unique to this reply. A final answer quotes it.
    usd: float
    spoiled: bool  # The provider failed it.


class Post(Struct):
    at: float
    place: str
    text: str


class Upset(Struct):
    start: float
    end: float
    what: str  # `kill`, or a platform's name.


class Sample(Struct):
    at: float
    life: int
    resident: int
    descriptors: int


class Evidence(Struct):
    jobs: list[Job] = []
    exchanges: list[Exchange] = []
    posts: list[Post] = []
    effects: list[str] = []  # The call id that each command appended to a file.
    upsets: list[Upset] = []
    samples: list[Sample] = []
    complaints: list[str] = []  # Malformed requests, refused work, and deaths that nobody caused.
    ticking: tuple[float, float] = (0, 0)  # When the every-minute schedule was made and paused.

"""The immutable snapshots that a tracker returns."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from riffd.transcript.passages.findings import Method, Stage


@dataclass(frozen=True, slots=True, kw_only=True)
class DuplicationEvent:
    """One duplicate in a response."""

    event_id: str
    session_id: str
    response_id: str
    time: datetime
    method: Method
    stage: Stage
    position: int
    """How many characters of the response were shown before the duplicate."""
    preview: str
    """The first 100 characters of the duplicate."""
    dropped: bool
    """False if the duplicate was reported but still shown."""
    advice: str

    def to_dict(self) -> dict[str, Any]:
        """The fields, ready for `json.dumps`."""
        return asdict(self) | {"time": self.time.isoformat(), "method": self.method.value, "stage": self.stage.value}


@dataclass(frozen=True, slots=True, kw_only=True)
class ResponseMetadata:
    """What is known about one response."""

    response_id: str
    session_id: str
    user_id: str | None
    time: datetime
    """When the response began."""
    chunks: int
    duplicate_chunks: int
    """Chunks from which some text was dropped."""
    model: str | None
    temperature: float | None

    @property
    def duplication_rate(self) -> float:
        """The share of chunks that were duplicates."""
        return self.duplicate_chunks / self.chunks if self.chunks else 0.0

    def to_dict(self) -> dict[str, Any]:
        """The fields and the rate, ready for `json.dumps`."""
        return asdict(self) | {"time": self.time.isoformat(), "duplication_rate": self.duplication_rate}


@dataclass(frozen=True, slots=True, kw_only=True)
class Metrics:
    """Totals over all of a tracker's responses. Add them to combine trackers."""

    responses: int = 0
    chunks: int = 0
    duplicate_chunks: int = 0
    duplication_events: int = 0
    errors: int = 0
    """Failures of detection, logging or counting. None of them loses any text."""

    @property
    def duplication_rate(self) -> float:
        """The share of chunks that were duplicates."""
        return self.duplicate_chunks / self.chunks if self.chunks else 0.0

    def to_dict(self) -> dict[str, Any]:
        """The fields and the rate, ready for `json.dumps`."""
        return asdict(self) | {"duplication_rate": self.duplication_rate}

    def __add__(self, other: "Metrics") -> "Metrics":
        return Metrics(**{name: count + getattr(other, name) for name, count in asdict(self).items()})

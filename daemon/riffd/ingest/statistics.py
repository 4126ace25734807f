"""What the follower has done since it started, for `status` and the metrics."""

from bisect import bisect_left

BUCKET_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, float("inf"))


class IngestStatistics:
    def __init__(self) -> None:
        self.bytes_read = 0
        self.counts = [0] * len(BUCKET_SECONDS)
        """For each bucket, the number of appends that took longer than the previous bound and at most its own."""
        self.total_seconds = 0.0

    def observe(self, seconds: float) -> None:
        """Record the time from an append until its issues were published."""
        self.counts[bisect_left(BUCKET_SECONDS, seconds)] += 1
        self.total_seconds += max(seconds, 0.0)

"""Show a streamed response once, and learn which layer repeated it.

The names exported here, and `riffd.stream.adk.AdkTracker`, are the public interface.
"""

import logging

from riffd.stream._reports import DuplicationEvent, Metrics, ResponseMetadata
from riffd.stream._tracker import ResponseTracker
from riffd.transcript.passages.findings import Method, Stage
from riffd.transcript.passages.prose import MIN_PASSAGE

__all__ = ["MIN_PASSAGE", "DuplicationEvent", "Method", "Metrics", "ResponseMetadata", "ResponseTracker", "Stage"]

logging.getLogger(__name__).addHandler(logging.NullHandler())

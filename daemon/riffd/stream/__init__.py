"""Show a streamed response once, and learn which layer repeated it.

The names exported here, and `riffd.stream.adk.AdkTracker`, are the public interface.
"""

import logging

from riffd.passages.findings import Method, Stage
from riffd.passages.prose import MIN_PASSAGE
from riffd.stream._reports import DuplicationEvent, Metrics, ResponseMetadata
from riffd.stream._tracker import ResponseTracker

__all__ = ["MIN_PASSAGE", "DuplicationEvent", "Method", "Metrics", "ResponseMetadata", "ResponseTracker", "Stage"]

logging.getLogger(__name__).addHandler(logging.NullHandler())

"""An issue's message is riffd's own wording, except that it may quote an API error between typographic quotation marks.

Such an error can repeat part of the conversation, so the quotation is kept out of logs and of tables without text.
"""

import re

# The match is greedy because the error may contain quotation marks of its own.
QUOTATION = re.compile("“.*”")
PLACEHOLDER = "(not stored)"


def without_quotes(message: str) -> str:
    return QUOTATION.sub(PLACEHOLDER, message)

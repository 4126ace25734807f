"""Each module is one rule, which takes the `Conversation` of `conversation.py`."""

"""One rule a module. Each is given the `Conversation` of `conversation.py`."""

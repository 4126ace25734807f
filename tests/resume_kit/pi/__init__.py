"""The real pi against the mock of the Anthropic API."""

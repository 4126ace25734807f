"""One file a rule: what it finds, why that hurts, and its fix. No I/O."""

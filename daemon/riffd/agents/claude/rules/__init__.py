"""Each module is one rule: the damage that it finds, why that matters, and its fix. Rules do no I/O."""

"""One module for each rule. Its docstring is what `riffd rules NAME` prints."""

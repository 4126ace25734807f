"""The terminal picker behind `riffd pick`, which `riffd resume` opens too."""

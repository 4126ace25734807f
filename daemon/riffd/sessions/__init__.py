"""What riffd knows of each session, how one is found, and the events about them."""

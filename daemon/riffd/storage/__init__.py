"""The archive, the journal and the catalog, which are the source of truth, and the events about them."""

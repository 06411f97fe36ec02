"""Prepared data on disk: the manifest and the records."""

"""Turns a source's events into shards, with DuckDB."""

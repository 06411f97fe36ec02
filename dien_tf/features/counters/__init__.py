"""Counters: how often, how lately and how successfully something happened before a row."""

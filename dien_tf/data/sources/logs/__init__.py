"""Turns a user's own log into events."""

"""Reads files of rows, as people and their tools save them."""

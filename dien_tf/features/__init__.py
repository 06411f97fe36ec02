"""Features, and one file for each kind of them."""

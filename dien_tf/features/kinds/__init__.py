"""One file for each kind of feature. Every file here is found without being listed."""

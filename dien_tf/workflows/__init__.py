"""What the commands do, from the parts beneath."""

"""Running the end of a chain on a torch device."""

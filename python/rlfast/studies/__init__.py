"""Parameter studies: many settings, many seeds, and honest intervals."""

"""The fastest other ways that we know to do the same work. They need the packages in requirements.txt."""

"""Each module here has a `write(sections)` that gives them as text in one format."""

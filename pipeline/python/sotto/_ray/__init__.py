"""Running the stages on Ray. Importing this package doesn't import Ray."""

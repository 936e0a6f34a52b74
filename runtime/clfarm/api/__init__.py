"""The public functions, each joining the layers below it."""

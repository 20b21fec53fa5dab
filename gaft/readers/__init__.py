"""Readers turn result folders into runs, with one module for each layout."""

"""BrowserGym's tasks, under its own Python."""

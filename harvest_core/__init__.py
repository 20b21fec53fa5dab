"""What every Harvest package shares: errors, file reading, threads, the base record and old names."""

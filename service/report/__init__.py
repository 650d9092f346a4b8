"""The report's wording and pictures."""

"""What each page shows, as values. The API answers with the same ones."""

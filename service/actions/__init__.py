"""What a person can do, shared by the command line, the pages and the API."""

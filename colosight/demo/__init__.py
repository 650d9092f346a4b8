"""The demonstration: a synthetic colon, a stand-in PACS, and a run of the real service."""

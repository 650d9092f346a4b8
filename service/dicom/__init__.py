"""Receive, write, send and query DICOM."""

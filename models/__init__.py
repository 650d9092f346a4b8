"""Pixels in, findings out. Knows neither DICOM nor the database."""

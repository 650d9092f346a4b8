"""Labelled images for training and evaluation, read from the layouts that people have."""

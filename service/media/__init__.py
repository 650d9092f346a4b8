"""All decoding: DICOM pixels, images and video."""

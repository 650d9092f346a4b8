"""OpenVINO, with its usage statistics off. Import it from here and nowhere else."""

import sys

# Importing OpenVINO reports to Google Analytics, unless this package seems to be missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

__all__ = ["openvino"]

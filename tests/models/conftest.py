import pytest

from models.pipeline import Pipeline


@pytest.fixture(scope="package")
def pipeline():
    return Pipeline(device="cpu")

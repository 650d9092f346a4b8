import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file

from models.errors import ModelError
from models.pipeline import Pipeline
from models.weights import SHIPPED, Network, describe, open_set, write_weights


def rewritten(folder, network, **changes):
    weights = open_set()[network]
    write_weights(folder / network.file_name, replace(weights.card, **changes), weights.tensors())
    return folder


def test_shipped_weights_are_small_and_say_that_crcnet_is_a_demonstration():
    assert sum(path.stat().st_size for path in SHIPPED.glob("*.safetensors")) <= 55e6
    assert describe().demonstration
    assert not open_set()[Network.CLASSIFIER].card.nice_3


def test_another_threshold_is_another_model_set_and_the_rest_are_the_shipped(tmp_path):
    changed = describe(rewritten(tmp_path, Network.DETECTOR, thresholds={"finding": 0.123}))
    assert changed.digest != describe().digest
    assert changed.thresholds == {**describe().thresholds, "finding": 0.123}


@pytest.mark.parametrize(
    ("origins", "demonstration"),
    [(("pathology",), False), (("pathology", "unstated"), True), ((), True)],
)
def test_only_pathology_ends_the_demonstration_notice(tmp_path, origins, demonstration):
    folder = rewritten(tmp_path, Network.CRCNET, label_origins=origins)
    assert describe(folder).demonstration is demonstration


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: data.replace(b'\\": 0.5}', b'\\": 0.9}'), "checksum"),
        (lambda data: data[: len(data) // 2], "can't be read as safetensors"),
        (lambda data: b"", "can't be read as safetensors"),
        (lambda data: pickle.dumps({"weights": 1}), "can't be read as safetensors"),
    ],
)
def test_damaged_file_stops_the_start(tmp_path, damage, message):
    name = Network.LIGHT.file_name
    (tmp_path / name).write_bytes(damage((SHIPPED / name).read_bytes()))
    with pytest.raises(ModelError, match=message):
        describe(tmp_path)


def test_wrong_folder_or_name_never_falls_back_in_silence(tmp_path):
    with pytest.raises(ModelError, match="missing or holds none"):
        describe(tmp_path / "typo")
    path = shutil.copy(SHIPPED / "light.safetensors", tmp_path / "detector-v2.safetensors")
    with pytest.raises(ModelError, match="Rename or remove"):
        describe(tmp_path)
    path = path.rename(tmp_path / "detector.safetensors")
    with pytest.raises(ModelError, match="holds the light, not the detector"):
        describe(tmp_path)
    save_file({"weight": np.zeros(1)}, path)
    with pytest.raises(ModelError, match="no Colosight model card"):
        describe(tmp_path)


def test_tensors_of_another_architecture_stop_the_start(tmp_path):
    with pytest.raises(ModelError, match="don't fit a hsu detector"):
        Pipeline(rewritten(tmp_path, Network.DETECTOR, architecture="hsu"), "cpu")

"""Tiny runs, on phantom frames."""

import csv
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from colosight.commands import evaluate, train
from colosight.demo import phantom
from models.data.reading import read_samples
from models.errors import ModelError
from models.networks.crcnet import CrcNet
from models.networks.loading import build
from models.training import augment, calibration, loop, run, stages
from models.training.recipes import RECIPES
from models.weights import Card, Network, describe, open_set

SIZE = (480, 270)
LABELS = ("normal", "nice1", "nice2", "nice3", "cancer")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    rows = [["image", "x", "y", "w", "h", "label", "split", "study_uid", "light"]]
    scenes = {True: [], False: [phantom.ADENOMA]}
    for split in ("train", "val", "test"):
        for label in LABELS:
            normal, enhanced = label == "normal", label == "nice1"
            frame = phantom.frame(0, scenes[normal], enhanced=enhanced, size=SIZE)
            cv2.imwrite(str(folder / f"{split}-{label}.png"), frame[..., ::-1])
            box = [""] * 4 if normal else phantom.polyp_box(phantom.ADENOMA, SIZE)
            light = "nbi" if enhanced else "white"
            rows.append([f"{split}-{label}.png", *box, label, split, f"1.{len(rows)}", light])
    with (folder / "manifest.csv").open("w") as file:
        csv.writer(file).writerows(rows)
    return folder


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    for recipes in RECIPES.values():
        for name, recipe in recipes.items():
            monkeypatch.setitem(recipes, name, replace(recipe, batch=2))


def colosight(command, *arguments):
    result = CliRunner().invoke(command.app, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def trained(data, out, report=lambda *_: None, network=Network.DETECTOR, **options):
    plan = run.Plan(network, out, **{"recipe": "paper", "epochs": 2, "device": "cpu", **options})
    return run.train(plan, read_samples([data]), report)


def test_each_network_is_trained_evaluated_and_served(data, tmp_path, pipeline):
    out, plots = tmp_path / "weights", tmp_path / "plots"
    for network in Network:
        options = ["--epochs", 0.5, "--label-origin", "pathology", "--device", "cpu"]
        colosight(train, network, data, "--out", out, *options)
    ours, shipped = open_set(out), open_set()
    for network in Network:
        before, after = shipped[network].tensors(), ours[network].tensors()
        assert any(not np.array_equal(before[n], after[n]) for n in before if "weight" in n)
    assert ours[Network.CLASSIFIER].card.nice_3
    assert not describe(out).demonstration
    assert describe(out).trained_on == {f"1.{row}" for row in range(1, 11)}

    options = ["--weights", out, "--device", "cpu", "--out", plots, "--json"]
    document = json.loads(colosight(evaluate, data, *options))
    measures = {(m["level"], m["name"], m["subset"]): m for m in document["measures"]}
    found = measures["image", "polyp found", "all"]
    assert document["weights"] == describe(out).digest
    assert (found["k"], found["n"], found["interval"][0]) == (4, 4, pytest.approx(0.398, abs=1e-3))
    assert {("lesion", "typing: F2", "all"), ("image", "malignancy: kappa", "all")} <= set(measures)
    names = {"roc.png", "precision-recall.png", "calibration.png", "errors.png", "measures.json"}
    assert {path.name for path in plots.iterdir()} == names


def test_evaluation_prints_counts_and_stops_at_a_broken_image(data, tmp_path, pipeline):
    assert "4 of 4" in colosight(evaluate, data, "--device", "cpu")
    (tmp_path / "polyp").mkdir()
    (tmp_path / "polyp" / "broken.jpg").write_bytes(b"\xff\xd8junk")
    with pytest.raises(ModelError, match=r"broken\.jpg can't be read"):
        colosight(evaluate, tmp_path, "--split", "all", "--device", "cpu")


def test_interrupted_run_resumes_to_the_weights_of_an_unbroken_one(data, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    steps = []

    def interrupt(_stage, done, _loss):
        if done >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(data, tmp_path / "a", interrupt)
    with pytest.raises(ModelError, match="Add --resume"):
        trained(data, tmp_path / "a")
    with pytest.raises(ModelError, match="had other seed"):
        trained(data, tmp_path / "a", resume=True, seed=1)
    resumed = trained(data, tmp_path / "a", lambda *step: steps.append(step), resume=True)
    assert len(steps) == 3
    assert resumed.checksum == trained(data, tmp_path / "b").checksum
    assert resumed.checksum != trained(data, tmp_path / "c", seed=1).checksum
    with pytest.raises(ModelError, match="exists"):
        trained(data, tmp_path / "b")


def test_papers_recipes_keep_their_cutoffs(data, tmp_path):
    assert trained(data, tmp_path).card.thresholds == {"finding": 0.2}
    classifier = trained(data, tmp_path, network=Network.CLASSIFIER, epochs=0.5)
    assert (classifier.card.size, classifier.card.nice_3) == ((480, 640), False)
    paper = RECIPES[Network.CRCNET]["paper"]
    rates = [paper.rate * loop._schedule(epoch / 80, paper) for epoch in (0, 19, 20, 40, 79)]
    assert rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-5, 1e-6])


@pytest.mark.parametrize("network", [Network.DETECTOR, Network.CLASSIFIER])
def test_student_learns_from_its_own_folds_teacher(data, tmp_path, monkeypatch, network):
    full = RECIPES[network]["full"]
    teacher = replace(full, size=(64, 64), teacher=None, epochs=0.2)
    monkeypatch.setitem(RECIPES[network], "full", replace(full, size=(64, 64), teacher=teacher))
    monkeypatch.setattr(stages, "_from_imagenet", build)
    names = []
    options = {"network": network, "recipe": "full", "epochs": 0.2, "folds": 2}
    trained(data, tmp_path, lambda name, *_: names.append(name), **options)
    fits = ("final", "fold-1", "fold-2")
    assert list(dict.fromkeys(names)) == [n for fit in fits for n in (f"{fit}-teacher", fit)]


def test_data_without_the_needed_label_are_refused_before_training(data, tmp_path):
    samples = [sample for sample in read_samples([data]) if not sample.malignant]
    with pytest.raises(ModelError, match="needs an image of cancer in the train split"):
        run.train(run.Plan(Network.CRCNET, tmp_path), samples, print)


def test_grown_densenet_169_starts_with_densenet_121s_features(monkeypatch):
    import timm

    parent = timm.create_model("densenet121").eval()
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: parent)
    pixels = torch.randn(1, 3, 64, 64)
    ours = CrcNet(imagenet=True).eval().features(pixels).relu()
    inherited = torch.cat([ours[:, :512], ours[:, 640:1152]], 1)
    assert torch.allclose(inherited, parent.forward_features(pixels), rtol=1e-3, atol=1e-3)


def test_insets_and_borders_hide_the_mask_where_they_hide_the_picture():
    torch.manual_seed(0)
    rgb, visible = augment.dress(torch.full((32, 3, 48, 48), 0.9))
    assert 0.7 < visible.mean() < 1
    assert (rgb.amin(1, keepdim=True)[visible > 0] >= 0.7).all()


def classifier_rows(count, separation, share=0.1):
    random = np.random.default_rng(0)
    labels = random.random(count) < 0.5
    logits = random.normal(separation * (labels - 0.5))
    return [
        {"logit": x, "label": y, "same": [], "other": [], "share": share}
        for x, y in zip(logits, labels, strict=True)
    ]


@pytest.mark.parametrize(("count", "separation"), [(12, 6), (400, 0)])
def test_too_little_evidence_allows_no_high_confidence_call(count, separation):
    rows = classifier_rows(count, separation)
    card = calibration.calibrate_classifier(Card(Network.CLASSIFIER, "", (1, 1)), rows, paper=False)
    assert (card.thresholds["surely_non_neoplastic"], card.thresholds["surely_neoplastic"]) == (
        0,
        1,
    )


def test_calibration_recovers_the_true_odds_and_a_safe_limit():
    rows = classifier_rows(4000, 2)
    card = calibration.calibrate_classifier(Card(Network.CLASSIFIER, "", (1, 1)), rows, paper=False)
    assert (card.slope, card.intercept) == pytest.approx((2, 0), abs=0.2)
    assert 0.05 < card.thresholds["surely_non_neoplastic"] < 0.25
    assert card.figures["NPV of high-confidence calls"] >= 0.95


def test_lesions_under_the_size_floor_earn_no_high_confidence_for_larger_ones():
    rows = classifier_rows(400, 0) + classifier_rows(4000, 8, share=0.001)
    card = calibration.calibrate_classifier(Card(Network.CLASSIFIER, "", (1, 1)), rows, paper=False)
    assert card.thresholds["surely_non_neoplastic"] == 0


@pytest.mark.parametrize("seed", range(5))
def test_malignancy_threshold_holds_on_frames_that_did_not_set_it(seed):
    held_out, later = np.split(np.random.default_rng(seed).logistic(-5, 0.5, 401_500), [1500])
    rows = [{"logit": x, "label": False, "routine": True} for x in held_out]
    rows += [{"logit": 3.0, "label": True, "routine": False}] * 4
    card = calibration.calibrate_crcnet(Card(Network.CRCNET, "", (1, 1)), rows, paper=False)
    flagged = card.probability(later.reshape(-1, 40)) >= card.thresholds["malignant_frame"]
    assert 0.002 < flagged.any(1).mean() < 0.03
    assert card.figures["malignant frames flagged"] == 1


def test_few_routine_frames_do_not_push_the_threshold_past_the_cancers():
    routine, cancers = [*np.linspace(-6, -4, 28), -3, -1], np.linspace(0, 3, 10)
    rows = [{"logit": x, "label": False, "routine": True} for x in routine]
    rows += [{"logit": x, "label": True, "routine": False} for x in cancers]
    card = calibration.calibrate_crcnet(Card(Network.CRCNET, "", (1, 1)), rows, paper=False)
    assert card.figures["malignant frames flagged"] == 1


def test_size_is_the_networks_new_input_and_must_suit_it(data, tmp_path):
    assert trained(data, tmp_path, recipe="finetune", epochs=0.2, size=96).card.size == (96, 96)
    with pytest.raises(ModelError, match="multiple of 32"):
        trained(data, tmp_path / "odd", recipe="finetune", size=100)
    with pytest.raises(ModelError, match="one input size"):
        trained(data, tmp_path / "paper", size=96)

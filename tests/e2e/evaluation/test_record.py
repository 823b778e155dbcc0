import io

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from e2e.support.common import assert_refused, read_json, report, sinew
from e2e.support.simulator import openpi_server, results


def record(folder, *flags):
    return sinew("dataset", "record", "--env", "tabletop", "--episodes", 4, "--output", folder, "--json", *flags)


def frames_of(folder):
    return pq.read_table(folder / "data/chunk-000/file-000.parquet").to_pydict()


def test_a_recording_follows_its_seed_and_can_be_trained_on(tmp_path):
    made = report(record(tmp_path / "a", "--seed", 5, "--workers", 1))
    frames = frames_of(tmp_path / "a")
    assert (made["episodes"], made["frames"]) == (4, len(frames["index"]))
    assert dict(zip(frames["episode_index"], frames["task_index"], strict=True)) == {0: 0, 1: 1, 2: 2, 3: 0}
    report(record(tmp_path / "b", "--seed", 5, "--workers", 3))
    assert frames_of(tmp_path / "b") == frames
    report(record(tmp_path / "c", "--seed", 6))
    assert frames_of(tmp_path / "c")["action"][0] != frames["action"][0]

    statistics = read_json(tmp_path / "a/meta/stats.json")
    pixels = np.array([Image.open(io.BytesIO(one["bytes"])) for one in frames["observation.images.front"]]) / 255
    np.testing.assert_allclose(np.ravel(statistics["observation.images.front"]["std"]), pixels.std((0, 1, 2)))
    np.testing.assert_allclose(statistics["action"]["q99"], np.quantile(frames["action"], 0.99, axis=0))
    assert sinew("dataset", "check", tmp_path / "a", "--every-frame").returncode == 0
    assert_refused(record(tmp_path / "a"), "not an empty folder")


def test_a_policy_is_evaluated_on_what_was_recorded(tmp_path):
    report(record(tmp_path / "data", "--seed", 9))
    frames = frames_of(tmp_path / "data")
    with openpi_server(lambda _: {"actions": np.zeros((4, 4))}) as (url, requests):
        results(url, tmp_path / "out", "--episodes", 1, "--seed", 9, "--max-steps", 1)
    assert requests[0]["observation.state"].tolist() == frames["observation.state"][0]
    recorded = Image.open(io.BytesIO(frames["observation.images.front"][0]["bytes"]))
    assert np.array_equal(requests[0]["observation.images.front"], recorded)


def test_recorded_data_raises_no_alarm(tmp_path):
    report(record(tmp_path / "data", "--seed", 3))
    for episode in range(4):
        result = sinew("infer", "demo", "--dataset", tmp_path / "data", "--episode", episode, "--guards", "refuse")
        assert (result.returncode, "warning" in result.stderr) == (0, False)

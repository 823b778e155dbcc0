"""Each file that a release wrote opens whole in the current build."""

import shlex
import shutil

import numpy as np
import pytest

from data.generators.release.formats import resume_training, traced_steps, trained_actions
from data.generators.release.workspace import Workspace
from e2e.release.pinned import RELEASES, assert_has_keys, differences, each_entry, each_release
from e2e.support.common import BUILD, TOLERANCE, edit_json, read_json, report
from e2e.support.torch_backend import needs_package

EXPECTED = "files/expected.json"
RESULTS = [
    pytest.param(release, file, id=f"{release.name}-{file.stem}")
    for release in RELEASES
    for file in sorted(release.glob("results/*.json"))
]
# These keys hold sentences for people.
PROSE = {"cause", "evidence", "fault", "remedy", "warnings", "what"}


def without_corrections(result):
    """The first release sorted a comparison by signed change, and patched code that was correct."""
    comparison = result.get("comparison", result)
    for rows in comparison.values() if "baseline_step_us" in comparison else []:
        if isinstance(rows, list):
            rows.sort(key=lambda row: row["name"] if isinstance(row, dict) else "")
    if "patch" in result:
        result["patch"] = type(result["patch"])
        for row in result["findings"]:
            row["patched"] = type(row["patched"])
    return result


@pytest.mark.parametrize(("release", "file"), RESULTS)
def test_stored_files_give_the_same_results(workspace, file):
    stored = read_json(file)
    results = (
        without_corrections(one) for one in (stored["result"], workspace.run(stored["command"], stored["status"]))
    )
    assert list(differences(*results, PROSE)) == []


@each_release
def test_the_record_replays(release, tmp_path):
    record = Workspace(BUILD, shutil.copytree(release / "files/record", tmp_path / "record"))
    _, *words = read_json(record.folder / "record.json")["replay"]
    actions = record.run(shlex.join([*words, "--json"]))["actions"]
    np.testing.assert_allclose(actions, np.load(record.folder / "actions.npy"), rtol=0, atol=TOLERANCE)


@each_release
def test_the_recipe_belongs_to_its_weights_and_keeps_its_layers(workspace):
    command, file = read_json(workspace.folder / EXPECTED)["recipe"]["command"], workspace.folder / "files/recipe.json"

    def outcome(**changes):
        with edit_json(file) as recipe:
            recipe.update(changes)
        result = workspace.attempt(command)
        return report(result)["actions"], result.stderr

    actions, warnings = outcome()
    # Only a recipe whose weights were recognised gains a warning when their fingerprint changes.
    assert len(outcome(weights="0" * 32)[1]) > len(warnings)
    assert outcome(float_layers=[])[0] != actions


@each_entry(EXPECTED, "profiling")
def test_a_profiling_file_records_the_same_steps(workspace, name, pinned):
    assert traced_steps(workspace, name) == pinned


@each_entry(EXPECTED, "dumps")
def test_a_dump_agrees_with_a_fresh_one(workspace, name, pinned):
    workspace.run(f"{pinned} --dump scratch/fresh")
    itself, fresh = (workspace.run(f"diff files/{name} {other} --json") for other in (f"files/{name}", "scratch/fresh"))
    assert fresh["verdict"] == "agree"
    # A tensor that has another name now would be left out of the comparison.
    assert [row["name"] for row in fresh["tensors"]] == [row["name"] for row in itself["tensors"]] != []


@each_release
def test_the_snapshot_equals_a_fresh_one(workspace):
    workspace.run(f"snapshot save scratch/fresh.json {read_json(workspace.folder / EXPECTED)['snapshot']['flags']}")
    stored = read_json(workspace.folder / "files/snapshot.json")
    with edit_json(workspace.folder / "scratch/fresh.json") as fresh:
        assert "python" in fresh["packages"]
        fresh["packages"] = stored["packages"]  # They depend on the machine.
    items = workspace.run("snapshot compare files/snapshot.json scratch/fresh.json --json")["items"]
    compared = {item["item"]: item["compared"] for item in items if item["compared"]}
    assert compared == {key: len(value) for key, value in stored.items() if isinstance(value, dict) and value}


@each_entry(EXPECTED, "training")
def test_a_trained_policy_gives_the_same_actions(workspace, name, pinned):
    np.testing.assert_allclose(trained_actions(workspace, name), pinned["actions"], rtol=0, atol=TOLERANCE)


@needs_package
@each_entry(EXPECTED, "training")
def test_a_training_run_resumes_as_it_did_in_the_release(workspace, name, pinned):
    result, changes = resume_training(workspace, name, pinned["command"])
    assert {key: result[key] for key in pinned["result"]} == pytest.approx(pinned["result"], rel=1e-4)
    assert changes == pytest.approx(pinned["changes"], rel=1e-4)
    assert_has_keys(result, pinned["keys"])
    # A run that had started again from step 0 would not have saved this.
    assert (workspace.folder / "scratch" / name / "setup-step-2.json").is_file()


@each_release
def test_the_evaluation_resumes_without_replaying_its_episodes(workspace):
    pinned, folder = read_json(workspace.folder / EXPECTED)["evaluation"], workspace.folder / "files/evaluation"
    # An evaluation resumes only with the same simulator and the same arithmetic, so it gets this machine's.
    own = workspace.run(f"{pinned['command']} --episodes 1 --max-steps 1 --output scratch/probe")["settings"]
    with edit_json(folder / "settings.json") as settings:
        settings.update({key: own[key] for key in ("simulator", "renderer")})
        settings["policy"].update({key: own["policy"][key] for key in ("arithmetic", "fingerprint")}, version="0.0.1")
    before = read_json(folder / "results.json")["results"]
    episodes = {file: file.read_bytes() for file in folder.glob("episodes/*.json")}

    result = workspace.run(f"{pinned['command']} --episodes {len(before) + 1} --output files/evaluation")
    # Each file holds its episode's latencies, which no replay would repeat.
    assert {file: file.read_bytes() for file in episodes} == episodes
    assert list(differences(before, result["results"][:-1])) == []
    assert result["successes"] == len(episodes) + 1
    assert_has_keys(result, pinned["keys"])
    assert read_json(folder / "results.json") == result

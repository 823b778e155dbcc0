"""LeRobot's own, unmodified commands, driving Sinew. `make test-lerobot-commands` installs LeRobot and runs these."""

import os
import re
import signal
import subprocess

import numpy as np
import pytest

from e2e.support.common import BUILD, ROOT, Case, release_only, report, sinew
from e2e.support.torch_backend import use_lowering
from e2e.support.training import SMOLVLA, Run, act_run, bare_resnet, bare_smolvlm, smolvla_run

DEPS = ROOT / ".deps"
# For each release, this gives its environment, and the folders to lay over that.
RELEASES = {
    "0.5": (DEPS / "lerobot", []),
    "0.6": (DEPS / "lerobot-new", [DEPS / "lerobot-0.6/lib/python3.12/site-packages"]),
    "0.7": (DEPS / "lerobot-new", []),
}
PLUGIN = ["--policy.discover_packages_path=sinew.lerobot_plugin", "--policy.type=sinew"]
TABLETOP = ["--robot.discover_packages_path=lerobot_robot_tabletop", "--robot.type=tabletop", "--robot.colour=blue"]
JOINTS = "base.pos,shoulder.pos,elbow.pos,suction.pos"
SUCCESS = "The robot lifted the right block."
# A busy test machine may keep the robot waiting.
PATIENT = ["--inference.action_starvation_grace_s=60", "--inference.max_observation_age_s=60"]

pytestmark = [
    release_only,
    pytest.mark.skipif("SINEW_TEST_LEROBOT" not in os.environ, reason="`make test-lerobot-commands` runs these"),
]


def variables_for(release, folder):
    prefix, overlays = RELEASES[release]
    paths = [
        *overlays,
        BUILD / "site",
        ROOT / "examples",
        ROOT / "python",
        ROOT / "tests",
        ROOT / "tests/mocks/lerobot",
    ]
    return os.environ | {
        "PATH": f"{BUILD / 'bin'}:{prefix / 'bin'}:{os.environ['PATH']}",
        "PYTHONPATH": ":".join(map(str, paths)),
        "HF_LEROBOT_HOME": str(folder / "lerobot"),
        "OMP_NUM_THREADS": "1",
    }


def run_until_lifted(command, folder, release="0.7"):
    """Runs a rollout, and presses Ctrl-C once the robot has lifted a block."""
    options = {"stderr": subprocess.PIPE, "text": True, "cwd": folder, "env": variables_for(release, folder)}
    with subprocess.Popen(command, **options) as rollout:
        lines = []
        for line in rollout.stderr:
            lines.append(line)
            if "The robot lifted" in line:
                rollout.send_signal(signal.SIGINT)
    log = "".join(lines)
    assert (SUCCESS in log, "Traceback" in log, rollout.returncode) == (True, False, 0), log[-4000:]
    return log


def rollout(*flags):
    usual = ["--task=pick up the blue block", "--fps=10", "--duration=60", "--return_to_initial_position=false"]
    return ["lerobot-rollout", *TABLETOP, *usual, *flags]


@pytest.mark.parametrize("mode", ["chunk", "rtc_guided"])
def test_a_rollout_through_the_server_completes_the_task(serve, tmp_path, mode):
    server = serve(Case(None, "demo", []), "--deployment", "arm", "--fps", 10, "--joints", JOINTS, "--threads", 1)
    (printed,) = re.findall(r"--inference\.type=remote .*", server.log())
    run_until_lifted(rollout(*printed.replace('"', "").split(), f"--inference.mode={mode}", *PATIENT), tmp_path)
    # The demo's chunks are short, so guidance has fewer actions than its execution horizon.
    warnings = re.findall("warning.*", server.log())
    assert ["holds back its motion" in warning for warning in warnings] == [True] * (mode == "rtc_guided")
    assert "its client closed it" in server.log()


@pytest.mark.parametrize(
    ("release", "flags"), [("0.7", []), ("0.7", ["--inference.type=rtc", *PATIENT]), ("0.6", ["--inference.type=rtc"])]
)
def test_a_rollout_through_the_plugin_completes_the_task(tmp_path, release, flags):
    options = ["--policy.checkpoint=demo", "--policy.threads=1", "--policy.guards=refuse"]
    rtc = ["--inference.queue_threshold=4", "--inference.rtc.execution_horizon=4"] if flags else []
    run_until_lifted(rollout(*PLUGIN, *options, *flags, *rtc), tmp_path, release)


RENAMED = '{"observation.images.above": "observation.images.top"}'
ROBOT = ["--robot.discover_packages_path=replay", "--robot.type=replay"]
COMMANDS = {
    "rollout": [*ROBOT, f"--rename_map={RENAMED}", "--duration=2", "--return_to_initial_position=false"],
    "record": [
        *ROBOT,
        f"--dataset.rename_map={RENAMED}",
        *("--dataset.repo_id=me/eval_replay", "--dataset.single_task=replay", "--dataset.num_episodes=1"),
        *("--dataset.episode_time_s=2", "--dataset.push_to_hub=false", "--play_sounds=false"),
    ],
    "eval": [
        *("--env.discover_packages_path=replay", "--env.type=replay", f"--rename_map={RENAMED}"),
        *("--eval.n_episodes=1", "--eval.batch_size=1", "--eval.use_async_envs=false"),
    ],
}


@pytest.mark.parametrize(
    ("release", "command"),
    [("0.5", "record"), ("0.5", "eval"), ("0.6", "rollout"), ("0.6", "eval"), ("0.7", "rollout"), ("0.7", "eval")],
)
def test_the_plugin_gives_lerobots_actions_in_each_command(family, tmp_path, release, command):
    case = family("act")
    variables = variables_for(release, tmp_path) | {
        "REPLAY_CASE": str(case.folder),
        "REPLAY_LOG": str(tmp_path / "log"),
    }
    words = [f"lerobot-{command}", *PLUGIN, f"--policy.checkpoint={case.checkpoint}", *COMMANDS[command]]
    result = subprocess.run(words, env=variables, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr[-4000:]
    case.assert_expected(np.loadtxt(tmp_path / "log")[: len(case.expected)])


def test_lerobots_client_gets_from_sinew_what_it_gets_from_lerobot(serve, family, tmp_path):
    server = serve(case := family("act"), "--protocol", "lerobot", "--deployment", "arm")
    script = ["python", "-m", "oracles.upstream.lerobot_remote", case.folder, str(server.port), tmp_path / "chunks.npy"]
    result = subprocess.run(script, env=variables_for("0.7", tmp_path), capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr[-4000:]
    lerobots, sinews = np.load(tmp_path / "chunks.npy")
    case.assert_expected(lerobots[0, 0])
    np.testing.assert_allclose(sinews, lerobots, rtol=0, atol=2e-4)


def test_the_so101_tutorial(tmp_path):
    """Runs the page's commands as they stand, with the simulated robot's values in place of its first block."""
    _, *steps, serving, rolling, in_process = re.findall(
        r"```sh\n(.*?)```", (ROOT / "docs/so101.md").read_text(), re.DOTALL
    )
    assert (
        sinew("dataset", "record", "--env", "tabletop", "--episodes", 2, "--output", tmp_path / "set").returncode == 0
    )
    robot = " ".join([*TABLETOP, "--return_to_initial_position=false"])
    settings = (
        f'set -e; DATASET=set BASE=demo FPS=10 JOINTS={JOINTS} CAMERAS=front=64x64 TASK="pick up the blue block"\n'
        f'TRAINING="--train-steps 2 --batch-size 2 --normalize-by checkpoint" PORT={20000 + os.getpid() % 10000}\n'
        f"ROBOT=({robot})\n"
    )
    options = {"cwd": tmp_path, "env": variables_for("0.7", tmp_path), "text": True}
    for step in steps:
        result = subprocess.run(["bash", "-c", settings + step], capture_output=True, **options)
        assert result.returncode == 0, step + result.stdout + result.stderr
    with subprocess.Popen(["bash", "-c", settings + "exec " + serving], stdout=subprocess.PIPE, **options) as server:
        try:
            assert server.stdout.readline().startswith("Serving")
            run_until_lifted(["bash", "-c", settings + f"exec {rolling.strip()} {' '.join(PATIENT)}"], tmp_path)
        finally:
            server.terminate()
    run_until_lifted(["bash", "-c", settings + "exec " + in_process], tmp_path)


RUNS = {
    "smolvla": smolvla_run,
    "smolvlm": lambda output: Run(output, bare_smolvlm(output.with_name("bare")), loading=()),
    "act": act_run,
    "resnet": lambda output: Run(output, bare_resnet(output.with_name("bare")), loading=("--batch-size", 1)),
}


@pytest.mark.parametrize("base", RUNS)
def test_lerobot_gives_sinews_actions_for_a_policy_that_sinew_trained(tmp_path, monkeypatch, base):
    use_lowering("plain", monkeypatch)
    run = RUNS[base](tmp_path / "run")
    checkpoint = run.train(3, "--learning-rate", 0.001, "--horizon", 5)["checkpoint"]
    report(sinew("dataset", "export", run.dataset, "--output", tmp_path, "--json"))
    files = [tmp_path / name for name in ("observation.json", "noise.npy", "lerobot.npy")]
    np.save(files[1], np.random.default_rng(0).standard_normal((5, 32 if base == "smolvlm" else 11), np.float32))
    # When it is offline, transformers takes a relative folder for the model of that name.
    (tmp_path / "HuggingFaceTB").mkdir()
    (tmp_path / "HuggingFaceTB/SmolVLM2-500M-Video-Instruct").symlink_to(SMOLVLA / "backbone")
    command = [
        RELEASES["0.7"][0] / "bin/python",
        ROOT / "tests/oracles/upstream/trained_policy.py",
        checkpoint,
        *files,
    ]
    result = subprocess.run(command, cwd=tmp_path, env=variables_for("0.7", tmp_path), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    noise = ["--noise", files[1]] if base.startswith("smol") else []
    actions = report(sinew("infer", checkpoint, "--observation", files[0], *noise, "--json"))["actions"]
    np.testing.assert_allclose(actions, np.load(files[2]), rtol=0, atol=2e-4)

"""Has LeRobot's own client ask LeRobot's own server and Sinew's for an ACT case's actions, and saves both."""

from __future__ import annotations

import argparse
import json
import socket
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torchvision
from lerobot.inference import ChunkRequest, ExecutionMode, ObservationSnapshot, RemoteInferenceConfig
from lerobot.policies import QueueSnapshot
from lerobot.remote_inference import (
    ModelConfig,
    PolicyServer,
    RemoteClient,
    ServerConfig,
    SessionWorker,
    load_deployment,
)
from lerobot.transport import ZenohConfig, ZenohTransport
from PIL import Image
from safetensors.numpy import load_file

from sinew._porting.lerobot_sizes import resized_resnet


def connect(port: int, encoding: str) -> Any:
    endpoint = f"tcp/127.0.0.1:{port}"
    return RemoteClient.connect(
        RemoteInferenceConfig(
            endpoint=endpoint, deployment="arm", semantics="arm", encoding=encoding, action_timeout_s=60
        )
    )


def ask(client: Any, features: dict[str, np.ndarray]) -> np.ndarray:
    offered = client.capabilities
    client.admit(
        features=offered.features,
        action_feature=offered.action_feature,
        semantics="arm",
        action_interval=1 / 30,
        mode="chunk",
    )
    chunks = []
    for number, scale in enumerate(np.array([1, -0.5], np.float32)):
        seen = ObservationSnapshot(
            features | {"observation.state": scale * features["observation.state"]}, time.monotonic(), ""
        )
        seen = replace(seen, observation_id=f"o{number}", action_cursor=0)
        request = ChunkRequest(seen, QueueSnapshot(0, 0, 0, None, None, ()), f"r{number}", 0, ExecutionMode.CHUNK, 0, 0)
        chunks.append(client.infer(request).canonical_actions.numpy())
    client.close()
    return np.stack(chunks)


def start_lerobots_server(checkpoint: Path, offered: Any) -> tuple[Any, int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = ServerConfig(
        deployment="arm",
        semantics="arm",
        model=ModelConfig(repo_or_path=str(checkpoint), device="cpu"),
        zenoh=ZenohConfig(listen_endpoints=[f"tcp/127.0.0.1:{port}"]),
        features=list(offered.features),
        action_feature=offered.action_feature,
    )
    tensors = load_file(checkpoint / "model.safetensors")
    layers = ["conv1", *(f"layer{stage}.0.conv1" for stage in range(1, 5))]
    widths = [len(tensors[f"model.backbone.{layer}.weight"]) for layer in layers]
    depths = [
        sum(f"layer{stage}." in name and name.endswith("conv1.weight") for name in tensors) for stage in range(1, 5)
    ]
    with mock.patch.object(torchvision.models, "resnet18", resized_resnet(False, widths, depths)):
        runner, identity = load_deployment(config)
    worker = SessionWorker(runner, deployment="arm", artifact_identity=identity, semantics="arm", action_deadline_s=60)
    server = PolicyServer(worker, ZenohTransport(config.zenoh))
    threading.Thread(target=server.serve).start()
    return server, port


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("port", type=int, help="where Sinew serves the case")
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    given = json.loads((args.case / "observation.json").read_text())
    features = {key: np.array(Image.open(args.case / file)) for key, file in given["images"].items()}
    features["observation.state"] = np.array(given["state"], np.float32)

    first = connect(args.port, "raw")
    first.close()
    server, port = start_lerobots_server(args.case / "checkpoint", first.capabilities)
    try:
        chunks = [[ask(connect(one, encoding), features) for encoding in ("raw", "jpeg")] for one in (port, args.port)]
    finally:
        server.stop()
    np.save(args.output, chunks)


if __name__ == "__main__":
    main()

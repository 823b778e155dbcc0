from __future__ import annotations

from ..lerobot import _Adapter
from .configuration_sinew import SinewConfig


class SinewPolicy(_Adapter):
    config_class = SinewConfig
    name = "sinew"

    def __init__(self, config: SinewConfig, **_: object) -> None:
        super().__init__(config.load(), config)

    @classmethod
    def from_pretrained(cls, *_: object, config: SinewConfig, **__: object) -> SinewPolicy:
        """Sinew reads the checkpoint that the config names, so LeRobot's path is not used."""
        return cls(config)

"""Registers the policy type `sinew` when LeRobot imports its plugins."""

import sinew.lerobot_plugin  # noqa: F401

"""Importing this package gives LeRobot's commands the policy type `sinew`. LeRobot dictates its modules' names."""

from . import configuration_sinew as configuration_sinew

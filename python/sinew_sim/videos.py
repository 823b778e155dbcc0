"""Chooses the episodes to film. Failures come first, since those are what people watch.

An episode's outcome is known only at its end, so each one that may be chosen leaves a draft. A Gymnasium environment
renders every step anyway, and its draft is the video. Sinew's own simulators leave only their actions, and replay them.
"""

from __future__ import annotations

import contextlib
from pathlib import Path

from .interface import Episode, Result
from .plan import Plan


class Videos:
    def __init__(self, plan: Plan, folder: Path, count: int) -> None:
        self.folder, self.count, self.is_live = folder, count, plan.suite.gym is not None
        self.failures: dict[int, list[int]] = {}  # Each task has the trials that failed.

    def draft(self, episode: Episode) -> Path:
        return self.folder / "videos/.drafts" / f"{episode.name}.{'mp4' if self.is_live else 'npy'}"

    def may_choose(self, episode: Episode) -> bool:
        return sum(trial < episode.trial for trial in self.failures.get(episode.task, [])) < self.count

    def note(self, episode: Episode, result: Result) -> None:
        if result.outcome == "failure":
            self.failures.setdefault(episode.task, []).append(episode.trial)
        elif result.outcome == "crash" or episode.trial >= self.count:
            self.draft(episode).unlink(missing_ok=True)

    def chosen(self, results: dict[Episode, Result]) -> list[Episode]:
        """Returns the episodes whose drafts are to become videos."""
        by_task: dict[int, list[Episode]] = {}
        for episode in sorted(results, key=lambda one: (one.task, results[one].outcome != "failure", one.trial)):
            if results[episode].has_video or self.draft(episode).exists():
                by_task.setdefault(episode.task, []).append(episode)
        return [one for ranked in by_task.values() for one in ranked[: self.count] if not results[one].has_video]

    def remove_drafts(self, episodes: list[Episode]) -> None:
        for episode in episodes:
            draft = self.draft(episode)
            for file in (draft, draft.with_name(f".partial-{draft.name}")):
                file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            (self.folder / "videos/.drafts").rmdir()
            (self.folder / "videos").rmdir()

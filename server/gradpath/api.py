"""The editor-neutral entry point. The command line and the language server call nothing else."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from gradpath.results import DEFAULT_HINTS, Finding, Fix, FixedTexts, GradientMap, Hint, HintKind, Hover, Report, Span
from gradpath.workspace import Workspace
from gradpath.workspace.cache import Cache
from gradpath.workspace.store import user_store
from gradpath.workspace.workspace import file_in

if TYPE_CHECKING:
    from gradpath.analysis import Analyser, Analysis


class Project:
    """Analyses the files of a workspace, and reuses the work that an edit did not affect.

    One thread at a time may use a project. A `Result` can be read while the next `check` runs.
    """

    def __init__(self, workspace: Workspace, *, cache: bool = False) -> None:
        """With `cache`, it also reuses the work of other processes, from the user's cache folder."""
        self.workspace = workspace
        store = user_store() if cache else None
        self._cache = Cache(store, workspace) if store else None

    @cached_property
    def _analyser(self) -> Analyser:
        # Loading the analysis takes longer than answering from the cache.
        from gradpath.analysis import Analyser

        return Analyser(self.workspace, self._cache)

    def check(
        self,
        files: Iterable[Path],
        *,
        explain: bool = False,
        lazily: bool = False,
        alone: bool = False,
        jobs: int = 1,
        cancelled: Callable[[], bool] | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> Result:
        """Report on `files`, starting from them and from the scripts that import them.

        `explain` keeps what hovers, hints and the map need. `lazily` runs nothing only for their sake: see
        `Result.is_explained`. `alone` leaves out those scripts, for a quick first result.
        `progress` gets the entry points done and in all.
        Raises `Cancelled` soon after `cancelled` returns true.
        """
        analysis = self._analyser.analyse(
            files, explain=explain, lazily=lazily, alone=alone, jobs=jobs, cancelled=cancelled, progress=progress
        )
        return Result(analysis)

    def report(
        self, files: Collection[Path], *, jobs: int = 1, progress: Callable[[int, int], None] | None = None
    ) -> Report:
        """The report of `check`. If the cache has it, no file is even parsed. If not, it has it afterwards."""

        def check() -> Report:
            result = self.check(files, jobs=jobs, progress=progress)
            self.save()
            return result.report

        if self._cache is None:
            return check()
        key = [os.path.abspath(path) for path in files]
        return self._cache.remembered(key, Report, check, lambda report: not report.failures)

    def save(self, cancelled: Callable[[], bool] | None = None) -> None:
        """Put the runs of the checks so far in the cache, if there is one."""
        self._analyser.save(cancelled)

    def fixes(self, finding: Finding, *, cancelled: Callable[[], bool] | None = None) -> Sequence[Fix]:
        """The checked fixes for a finding in the current text, best first."""
        from gradpath.analysis import fixing

        return fixing.checked_fixes(self._analyser, finding, cancelled=cancelled)

    def listed_fixes(self, report: Report) -> Sequence[Sequence[Fix] | None]:
        """The fixes to name beside each finding of a current report, for a share of the work that the check took.

        With many findings, each gets only its best fix, and those that the work did not suffice for get None.
        To edit a file, ask `fixes` or `fix_all`.
        """

        def search() -> list[list[Fix] | None]:
            from gradpath.analysis import fixing

            return fixing.listed_fixes(self._analyser, report)

        if not report.findings:
            return []
        if self._cache is None:
            return search()
        return self._cache.remembered((report.files, report.findings), list[list[Fix] | None], search)

    def why(self, log: str, *, cancelled: Callable[[], bool] | None = None) -> Sequence[Finding]:
        """The causes of the error in a traceback or a whole log, the likeliest first.

        Raises `GradpathError` if the text holds no traceback, or none that passes through the workspace.
        """
        from gradpath.analysis import why

        return why.causes(self._analyser, log, cancelled)

    def ignore(self, finding: Finding) -> Fix | None:
        """The edit that adds an ignore comment for a finding."""
        from gradpath.analysis import fixing

        return fixing.ignore_comment(self.workspace, finding)

    def fix_all(
        self,
        files: Collection[Path],
        *,
        unsafe: bool = False,
        cancelled: Callable[[], bool] | None = None,
        editable: Collection[Path] | None = None,
    ) -> FixedTexts:
        """Fix the findings in `files` until none is left, on copies. Only they are edited, or only the `editable`."""
        from gradpath.analysis import fixing

        return fixing.fix_all(self._analyser, files, unsafe=unsafe, cancelled=cancelled, editable=editable)


class Result:
    """One finished check. Hovers, hints and maps need `explain=True`."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis

    @property
    def report(self) -> Report:
        return self._analysis.report

    @property
    def is_explained(self) -> bool:
        """False if `lazily` spared a run. Hovers and maps then need another check, without it."""
        return self._analysis.is_explained

    def can_hint(self, path: Path) -> bool:
        """Likewise for hints, which an earlier run can often still give."""
        return self._analysis.can_hint(path)

    @property
    def files_read(self) -> frozenset[Path]:
        """Every file, of any kind, that a run read or looked for, but gradpath's own stubs."""
        read = {file_in(asked) for outcome in self._analysis.outcomes for asked in outcome.answers}
        return frozenset(path for path in read if path and not path.is_relative_to(Path(__file__).parent))

    @property
    def findings_everywhere(self) -> Sequence[Finding]:
        """The findings of its runs in any file, checked or not. This needs `explain=True`."""
        return self._analysis.everywhere

    def script_running(self, path: Path) -> Path | None:
        """A script among the entry points that runs a file: the file itself, if it is one."""
        scripts = [
            each.entry.path for each in self._analysis.outcomes if not each.entry.definition and path in each.texts
        ]
        return path if path in scripts else next(iter(scripts), None)

    def callers(self, finding: Finding) -> Sequence[Span]:
        """The user's calls that are under way when a crash raises, innermost first."""
        return self._analysis.callers(finding)

    def hover(self, path: Path, line: int, column: int | None = None) -> Hover | None:
        """Explain what is at a position or, without a column, the main thing on the line."""
        from gradpath import explain

        return explain.hover(self._analysis.recordings, self.report.backward_calls, path, line, column)

    def hints(self, path: Path, kinds: Collection[HintKind] = DEFAULT_HINTS) -> Sequence[Hint]:
        from gradpath import explain

        return self._analysis.moved(explain.hints(self._analysis.recordings, path, kinds), path)

    def gradient_map(self, path: Path) -> GradientMap:
        from gradpath import explain

        return explain.gradient_map(self._analysis.recordings, self._analysis.everywhere, path)


def draw_map(gradient_map: GradientMap, notation: str) -> str:
    """Write a map in `mermaid` or `dot`."""
    from gradpath import explain

    return explain.draw(gradient_map, notation)

"""Grid: every split of the GPUs against the engine's releases, and against the context length."""

from functools import partial
from typing import ClassVar

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll

from envprobe.render.report import headline
from envprobe.search.grid import context_lengths, engine_releases, options, splits
from envprobe.tui.blocks import Hanging, Stack
from envprobe.tui.pages.page import Page
from envprobe.tui.text import WAITING, finding_badge, joined, line, plain, steps_of, verdict_badge
from envprobe.tui.widgets.memory_bars import MemoryBars
from envprobe.tui.widgets.option_grid import OptionGrid
from envprobe.tui.widgets.panel import Panel
from envprobe.workflow.alternatives import Alternative, alternative
from envprobe.workflow.workbench import Judged

_AXES = {"release": engine_releases, "context length": context_lengths}
_NO_GRID = "The grid needs a vLLM or SGLang launch whose flags can be read. Press e to write one."


class GridPage(Page):
    """Both grids where there is room, and one at a time where there is not."""

    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "take", "Take", tooltip="Take the cell under the cursor"),
        Binding("g", "turn", "Releases/context", tooltip="Switch between releases and context lengths"),
        Binding("e", "app.edit", "Edit"),
        Binding("u", "app.undo", "Undo"),
    ]
    _basis: object = None

    def compose_body(self) -> ComposeResult:
        self._grids = [OptionGrid(axis) for axis in _AXES]
        self._active = self._grids[0]
        yield from self._grids
        with VerticalScroll(id="reason-area"):
            yield Panel("", "reason")
            yield Panel("Memory", "memory")

    def draw(self) -> None:
        judged = self.session.current
        basis = (self.session.scenario.draft, self.session.host, judged and judged.is_provisional)
        if judged is not None and basis != self._basis:
            self._basis = basis
            self._lay_out(judged)
        usable = self._usable()
        self._active = self._active if self._active in usable or not usable else usable[0]
        for grid in self._grids:
            grid.display = grid in usable and (self.wide or grid is self._active)
        if usable and self.focused is not self._active:
            self.set_focus(self._active)
        self._explain()

    def _lay_out(self, judged: Judged) -> None:
        evaluation = judged.evaluation
        launch = judged.report.launch if judged.report else None
        for grid, axis in zip(self._grids, _AXES.values(), strict=True):
            if evaluation is None or launch is None:
                grid.rows = []
                continue
            grid.border_title = line(f"{launch.name}: TP × PP by {grid.name}")
            judge = partial(alternative, self.session.bench, self.session.scenario, evaluation)
            grid.lay_out(options(splits, evaluation), options(axis, evaluation), judge)

    def _usable(self) -> list[OptionGrid]:
        return [grid for grid in self._grids if grid.rows and grid.columns]

    def on_option_grid_moved(self) -> None:
        self._active = self.focused if isinstance(self.focused, OptionGrid) else self._active
        self._explain()

    def _explain(self) -> None:
        grid, reason = self._active, self.query_one("#reason", Panel)
        found = grid.cells.get(grid.cursor) if self._usable() else None
        memory = found.report.memory if found else None
        bars = MemoryBars(memory, [memory] if memory.total_bytes else []) if memory else None
        self.query_one("#memory", Panel).show(bars)
        if not self._usable():
            reason.border_title = ""
            reason.show(plain(_NO_GRID if self._basis else WAITING))
            return
        row, column = grid.cursor
        reason.border_title = line(f"{grid.rows[row].label}, {grid.name} {grid.columns[column].label}")
        otherwise = "This cannot be written into the command." if grid.cursor in grid.cells else WAITING
        reason.show(_reason(found, self.session.scenario.draft.text) if found else plain(otherwise, "dim"))

    async def action_take(self) -> None:
        found = self._active.cells.get(self._active.cursor)
        if found is not None and self._usable():
            scenario = self.session.scenario.with_fix(found.fix)
            await self.run_action("app.open('what-if')")
            self.session.change(scenario)

    def action_turn(self) -> None:
        self._active = next((grid for grid in self._usable() if grid is not self._active), self._active)
        self.draw()


def _reason(found: Alternative, command: str) -> RenderableType:
    report = found.report
    findings = (
        (finding_badge(finding), Stack(plain(finding.title, "bold"), plain(finding.detail)))
        for finding in report.findings
        if finding.severity != "info"
    )
    verdict = joined([verdict_badge(report.verdict), line(headline(report))])
    return Stack(verdict, Hanging(findings), Hanging(steps_of(found.fix, command)))

"""The engine's releases and the drivers, each with the verdict that it would give."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Static

from envprobe.judge.evaluation import Evaluation
from envprobe.render.report import headline
from envprobe.search.grid import Option, drivers, engine_releases, index_now, options, taken
from envprobe.tui.background import in_thread
from envprobe.tui.blocks import Hanging
from envprobe.tui.dialogs.dialog import Dialog
from envprobe.tui.session import Session
from envprobe.tui.text import finding_badge, level_badge, line, option_label, plain
from envprobe.tui.widgets.listing import Listing
from envprobe.workflow.alternatives import Alternative, alternative

_FINDINGS_SHOWN = 3


class VersionsDialog(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("left,right", "app.focus_next", show=False, priority=True)]

    def __init__(self, session: Session, evaluation: Evaluation) -> None:
        super().__init__()
        self._session, self._outcome = session, evaluation
        axes = {"engine": engine_releases, "driver": drivers}
        self._options = {name: found[::-1] for name, axis in axes.items() if (found := options(axis, evaluation))}
        engine = (evaluation.launch and evaluation.launch.engine) or "engine"
        # Kept, since a verdict can come in while the dialog is being taken down, when a query would find nothing.
        self._listings = {name: Listing(engine if name == "engine" else name, name) for name in self._options}
        self._why = Static(id="why")
        self._judged: dict[tuple[str, int], Alternative | None] = {}

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as frame:
            frame.border_title = "Try another version"
            frame.border_subtitle = "enter assume it · ← → other list · esc close"
            yield Horizontal(*self._listings.values())
            yield self._why

    def on_mount(self) -> None:
        for name, axis in self._options.items():
            self._list(name, index_now(axis))
        self.call_after_refresh(self._centre)
        self._judge_all()

    def _centre(self) -> None:
        for listing in self._listings.values():
            listing.scroll_to(y=(listing.highlighted or 0) - listing.size.height // 2, animate=False)

    @work
    async def _judge_all(self) -> None:
        bench, scenario = self._session.bench, self._session.scenario
        waiting = [(name, at) for name, axis in self._options.items() for at in range(len(axis))]
        while waiting:
            name, at = min(waiting, key=lambda it: abs(it[1] - (self._listings[it[0]].highlighted or 0)))
            waiting.remove((name, at))
            self._judged[name, at] = await in_thread(
                alternative, bench, scenario, self._outcome, [self._options[name][at]]
            )
            self._list(name)
            self._explain()

    def _list(self, name: str, highlighted: int | None = None) -> None:
        rows = [_row(option, self._judged.get((name, at))) for at, option in enumerate(self._options[name])]
        self._listings[name].show(rows, highlighted)

    def _explain(self) -> None:
        listing = self.focused
        found = self._judged.get((listing.id or "", listing.highlighted or 0)) if isinstance(listing, Listing) else None
        findings = found.report.findings[:_FINDINGS_SHOWN] if found else ()
        reasons = Hanging((finding_badge(finding), line(finding.title)) for finding in findings)
        self._why.update(reasons if findings or not found else line(headline(found.report)))

    def on_option_list_option_highlighted(self) -> None:
        self._explain()

    def on_descendant_focus(self) -> None:
        self._explain()

    def on_option_list_option_selected(self, event: Listing.OptionSelected) -> None:
        if not self.is_active:
            return
        fix = taken([self._options[event.option_list.id or ""][event.option_index]], self._outcome)
        self.dismiss()
        if fix is not None:
            self._session.change(self._session.scenario.with_fix(fix))


def _row(option: Option, found: Alternative | None) -> Sequence[Text]:
    return option_label(option), level_badge(found.report.verdict) if found else plain("·", "dim")

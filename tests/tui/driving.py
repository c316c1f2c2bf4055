"""Works the TUI through Textual's Pilot, and reads the screen as a person would."""

import asyncio
import contextlib
import functools
import time

from textual import events

from envprobe.tui.app import EnvprobeApp
from envprobe.workflow.inputs import Inputs
from tests.terminal import PATIENCE

WIDE = (140, 36)
_CHARACTERS = {"slash": "/", "space": " ", "question_mark": "?"}


def piloted(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    return run


@contextlib.asynccontextmanager
async def opened(command=None, *, size=(80, 24), fleet=(), settle=True, **inputs):
    """On host.json and model/ in the current folder, unless told otherwise."""
    defaults = {"host": None if fleet else "host.json", "model_dir": "model", "offline": True}
    app = EnvprobeApp(Inputs(**defaults | inputs, command=(command,) if command else ()), fleet)
    async with app.run_test(size=size, notifications=True) as pilot:
        operator = Operator(pilot)
        await (operator.settle() if settle else pilot.pause(0))
        yield operator
    assert app.failure is None


class Operator:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def command(self):
        return self.app.session.scenario.draft.text

    async def settle(self):
        """Until no worker runs, and what they did has been handled."""
        quiet = 0
        while quiet < 2:
            await self._pause()
            quiet += 1
            while not all(worker.is_finished for worker in self.app.workers):
                quiet = 0
                await asyncio.sleep(0.02)

    async def sees(self, *texts):
        """Waits for them, wherever lines and frames break them. Drawing lags behind the state by a frame or two."""
        deadline = time.monotonic() + PATIENCE / 4
        while missing := [text for text in texts if _squeezed(text) not in _squeezed(self.text)]:
            assert time.monotonic() < deadline, f"{missing} not in\n{self.text}"
            await self._pause()

    async def press(self, *keys, settle=True):
        for key in keys:
            # Pilot's own press waits for the processor to fall idle, which a worker can put off for a second.
            self.app.post_message(events.Key(key, _CHARACTERS.get(key, key if len(key) == 1 else None)))
            await (self.settle() if settle else self._pause())

    async def burst(self, *keys):
        """With no time between them."""
        for key in keys:
            self.app.post_message(events.Key(key, None))
        await self.settle()

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.settle()

    async def click(self, text, times=1):
        await self.sees(text)
        y, line = next((y, line) for y, line in enumerate(self.lines) if text in line)
        await self.pilot.click(offset=(line.index(text), y), times=times)
        await self.settle()

    async def _pause(self):
        if self.app.failure:
            raise self.app.failure
        await self.pilot.pause(0.01)


def _squeezed(text):
    return " ".join(text.replace("│", " ").split())

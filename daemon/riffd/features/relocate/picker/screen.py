"""The picker's full-screen application: its layout, its keys, and the requests that follow the user's typing."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import Literal

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.input import Input
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, FormattedTextControl, HSplit, Layout, VSplit, Window
from prompt_toolkit.output import Output

from riffd.base.errors import RiffdError, describe
from riffd.features.relocate.picker import drawing
from riffd.features.relocate.picker.background import BackgroundRequester
from riffd.features.relocate.picker.drawing import Line
from riffd.features.relocate.picker.selection import Choice, Selection
from riffd.features.relocate.requests import (
    LastTurnsRequest,
    Passage,
    PickerList,
    PickerListRequest,
    PickerSearchRequest,
    TextHits,
)

_PAUSE_SECONDS = 0.15
"""The text is searched once the user has stopped typing for this long."""
_ESCAPE_SECONDS = 0.05
_FIXED_LINES = 3

_Action = Literal["resume", "print", "other agent"]


class PickerScreen:
    def __init__(
        self,
        selection: Selection,
        requester: BackgroundRequester,
        scope: PickerListRequest,
        terminal: tuple[Input, Output],
        *,
        only_prints: bool,
    ) -> None:
        self._selection, self._requester, self._scope, self._only_prints = selection, requester, scope, only_prints
        self._first_row = 0
        self._waiting_action: _Action | None = None
        """A key that was pressed before its row had arrived."""
        self._other_agents: list[str] = []
        """The agents to choose from, while the user is choosing one."""
        self._wakeups: list[asyncio.Event] = []
        self._app: Application[Choice | None] = Application(
            self._layout(), key_bindings=self._keys(), full_screen=True, input=terminal[0], output=terminal[1]
        )
        self._app.ttimeoutlen = self._app.timeoutlen = _ESCAPE_SECONDS

    def run(self, listing: "Future[PickerList]") -> Choice | None:
        """Returns None if the user cancels."""

        def start() -> None:
            for number in (signal.SIGTERM, signal.SIGHUP):  # The default action would leave the terminal in raw mode.
                asyncio.get_running_loop().add_signal_handler(number, self._finish, None)
            self._app.create_background_task(self._load(listing))

        if listing.done():
            self._selection.load(listing.result())
        return self._app.run(pre_run=start, set_exception_handler=False)

    def _finish(self, choice: Choice | None) -> None:
        if not self._app.is_done:
            self._app.exit(result=choice)

    async def _load(self, listing: "Future[PickerList]") -> None:
        try:
            if not self._selection.is_loaded:
                self._selection.load(await asyncio.wrap_future(listing))
            self._changed()
            await asyncio.gather(self._repeat(self._fetch_hits), self._repeat(self._fetch_turns), self._prepare())
        except Exception as error:
            if not self._app.is_done:
                self._app.exit(exception=error)

    async def _prepare(self) -> None:
        await asyncio.sleep(_ESCAPE_SECONDS)  # The first frame goes first.
        # The loop joins this thread as it closes. A daemon thread inside rapidfuzz's C++ would abort the exit.
        await asyncio.to_thread(self._selection.matcher.prepare)

    async def _repeat(self, fetch: Callable[[], Awaitable[None]]) -> None:
        """Runs `fetch` after each change, one at a time, so that fast typing queues no requests."""
        self._wakeups.append(wakeup := asyncio.Event())
        while True:
            wakeup.clear()
            await fetch()
            await wakeup.wait()

    async def _fetch_hits(self) -> None:
        if (search := self._selection.pending_search) is None:
            return
        await asyncio.sleep(0 if self._waiting_action else _PAUSE_SECONDS)
        if search != self._selection.pending_search:
            return
        request = PickerSearchRequest(cwd=self._scope.cwd, agent=self._scope.agent, **search._asdict())
        try:
            hits: TextHits = await asyncio.wrap_future(self._requester.submit(request))
        except (RiffdError, OSError) as error:
            hits = {"sessions": [], "elsewhere": [], "notes": [f"The text was not searched: {describe(error)}."]}
        self._selection.add_hits(search, hits)
        self._changed()

    async def _fetch_turns(self) -> None:
        if (row := self._selection.current) is None or row.path in self._selection.last_turns:
            return
        try:
            turns = await asyncio.wrap_future(self._requester.submit(LastTurnsRequest(path=row.path)))
        except (RiffdError, OSError) as error:
            turns = [Passage("Error", describe(error), [])]
        self._selection.last_turns[row.path] = list(map(Passage._make, turns)) or [
            Passage("", "No turn is readable.", [])
        ]
        self._app.invalidate()

    def _changed(self) -> None:
        if self._waiting_action is not None:
            self._act(self._waiting_action)
        for wakeup in self._wakeups:
            wakeup.set()
        self._app.invalidate()

    def _act(self, action: _Action) -> None:
        selection, row = self._selection, self._selection.current
        may_get_rows = not selection.is_loaded or selection.pending_search is not None
        self._waiting_action = action if row is None and may_get_rows else None
        if row is None:
            return
        if action == "other agent":
            self._other_agents = [name for name in selection.agents if name != row.agent]
        else:
            self._finish(selection.choice(row)._replace(is_to_print=self._only_prints or action == "print"))

    def _keys(self) -> KeyBindings:
        keys, selection = KeyBindings(), self._selection
        in_menu = Condition(lambda: bool(self._other_agents))

        def bind(action: Callable[[], object], *names: str) -> None:
            def handle(event: KeyPressEvent) -> None:
                action()
                self._changed()

            for name in names:
                keys.add(name, filter=~in_menu)(handle)

        bind(partial(selection.move, -1), "up", "c-p")
        bind(partial(selection.move, 1), "down", "c-n")
        bind(lambda: selection.move(-self._heights()[0]), "pageup")
        bind(lambda: selection.move(self._heights()[0]), "pagedown")
        bind(selection.toggle_scope, "tab")
        bind(partial(self._act, "resume"), "enter", "c-j")
        bind(partial(self._act, "print"), "c-y")
        bind(partial(self._finish, None), "escape", "c-g")
        if not self._only_prints:
            bind(partial(self._act, "other agent"), "c-o")
        for name in ("c-c", "<sigint>"):
            keys.add(name)(lambda event: self._finish(None))
        for name in ("<any>", "escape", "enter", "backspace"):
            keys.add(name, filter=in_menu, eager=True)(self._choose_agent)
        keys.add("c-c", filter=in_menu, eager=True)(lambda event: self._finish(None))
        return keys

    def _choose_agent(self, event: KeyPressEvent) -> None:
        """Any key but an agent's number closes the menu."""
        numbered = {str(number): name for number, name in enumerate(self._other_agents, 1)}
        self._other_agents = []
        if event.data in numbered and (row := self._selection.current) is not None:
            self._finish(self._selection.choice(row)._replace(other_agent=numbered[event.data]))

    def _on_typing(self, buffer: Buffer) -> None:
        self._waiting_action = None
        self._selection.type(buffer.text)
        self._changed()

    def _heights(self) -> tuple[int, int]:
        """Returns the heights of the list and of the preview."""
        free = max(1, self._app.output.get_size().rows - _FIXED_LINES)
        preview = free * 2 // 5 if free >= 10 else 0
        return free - preview, preview

    def _layout(self) -> Layout:
        def window(lines: Callable[[int], list[Line]], height: int | Callable[[], int]) -> Window:
            def text() -> StyleAndTextTuples:
                drawn = lines(self._app.output.get_size().columns)
                return [piece for line in drawn for piece in (*line, ("", "\n"))][:-1]  # type: ignore[return-value]

            return Window(FormattedTextControl(text), height=height)

        selection = self._selection
        typed = Buffer(document=Document(selection.query), multiline=False, on_text_changed=self._on_typing)
        prompt = Window(FormattedTextControl([("bold", "Find: ")]), dont_extend_width=True)
        windows = (
            window(partial(drawing.scope_line, selection), 1),
            window(self._rows, lambda: self._heights()[0]),
            window(
                lambda width: drawing.preview_lines(selection, width, self._heights()[1]), lambda: self._heights()[1]
            ),
            window(self._footer, 1),
        )
        return Layout(HSplit([VSplit([prompt, Window(BufferControl(typed))], height=1), *windows]))

    def _rows(self, width: int) -> list[Line]:
        height, cursor = self._heights()[0], self._selection.cursor
        self._first_row = min(max(self._first_row, cursor - height + 1), cursor)
        return drawing.row_lines(self._selection, self._first_row, width, height)

    def _footer(self, width: int) -> list[Line]:
        selection = self._selection
        if self._other_agents:
            agents = [(str(number), selection.agents[name]) for number, name in enumerate(self._other_agents, 1)]
            return drawing.key_line([("Continue in:", ""), *agents, ("Esc", "back")])
        actions = [("Enter", "resume"), ("^O", "other agent"), ("^Y", "print id")]
        scope = ("Tab", "this project" if selection.everywhere else "all projects")
        return drawing.key_line([*([("Enter", "print id")] if self._only_prints else actions), scope, ("Esc", "quit")])

"""What a rule may look at."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast

from envprobe.facts.host import Absent, Host
from envprobe.facts.launch import Launch
from envprobe.facts.model import Model
from envprobe.facts.unknown import NotApplicable, Unknown, need
from envprobe.matrix.release import Release
from envprobe.matrix.store import table
from envprobe.support.versions import parse_version, satisfies

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_NOT_YET = object()


class ReleaseMatch(NamedTuple):
    """The release as which an installed engine is judged."""

    version: str
    # The nearest tables that there are: good enough to read a command by.
    release: Release | None
    # Whether those tables describe this very version, so that an error may rest on them.
    exact: bool


class Context:
    """Accessors raise Unknown or NotApplicable in place of None, so a check can be written straight through."""

    def __init__(
        self,
        host: Host,
        launch: Launch | None,
        model: Model | None,
        engine: str | None,
        release_match: ReleaseMatch | None,
    ) -> None:
        self.host = host
        self.engine = engine
        self.launch_or_none = launch
        self.model_or_none = model
        self.release_match = release_match
        self.memo: dict[object, Any] = {}

    @property
    def launch(self) -> Launch:
        if self.launch_or_none is None:
            raise NotApplicable
        return self.launch_or_none

    @property
    def engine_data(self) -> dict[str, Any]:
        if self.engine is None:
            raise NotApplicable
        return table(f"engines/{self.engine}")

    @property
    def model(self) -> Model:
        if self.model_or_none is not None:
            return self.model_or_none
        if self.launch_or_none is not None and self.engine_data.get("needs_model"):
            raise Unknown("model.config")
        raise NotApplicable

    @property
    def config(self) -> dict[str, Any]:
        """config.json as it is on disk. `derived.model.config` has the launch's overrides applied."""
        return need(self.model.config, "model.config")

    @property
    def version(self) -> str:
        return self._release_match().version

    def version_in(self, specifier: str) -> bool:
        return satisfies(self.version, specifier)

    @property
    def release(self) -> Release:
        """Tables on which an error may rest."""
        release_match = self._release_match()
        if release_match.release is None or not release_match.exact:
            raise Unknown("engine.tables")
        return release_match.release

    def release_table(self, name: str) -> dict[str, Any]:
        return need(self.release.table(name), "engine.tables")

    def package(self, name: str) -> str | Absent:
        version = self.host.package(name)
        if version is None or (version is not False and parse_version(version) is None):
            raise Unknown(f"packages.{name}")
        return version

    def variable(self, name: str) -> str | Absent:
        launch = self.launch_or_none
        if launch is None or (name not in launch.env and (launch.knows_env or name in self.host.env)):
            return self.host.env.get(name, False)
        value = launch.env.get(name)
        if value is None:
            raise Unknown(f"env.{name}")
        return value

    def _release_match(self) -> ReleaseMatch:
        if self.release_match is None:
            package = self.engine_data["package"]
            if self.host.package(package) or self.package(package):
                raise Unknown("engine.version")
            raise NotApplicable  # Known not to be installed, which one rule reports.
        return self.release_match


def derived(
    function: Callable[Concatenate[Context, Arguments], Result],
) -> Callable[Concatenate[Context, Arguments], Result]:
    """Work a fact out once for each context. Its arguments are positional and hashable."""

    work_out: Any = function

    @functools.wraps(function)
    def remembered(context: Context, *arguments: Any) -> Any:
        key, memo = (function, arguments) if arguments else function, context.memo
        result = memo.get(key, _NOT_YET)
        if result is _NOT_YET:
            try:
                result = memo[key] = work_out(context, *arguments)
            except (Unknown, NotApplicable) as outcome:
                result = memo[key] = outcome.with_traceback(None)
        if isinstance(result, Exception):
            raise type(result)(*result.args)
        return result

    return cast(Callable[Concatenate[Context, Arguments], Result], remembered)

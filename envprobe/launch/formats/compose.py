"""Compose files."""

import os
import re
import shlex
from collections.abc import Iterator

from envprobe.facts.errors import InputError
from envprobe.facts.host import Absent
from envprobe.facts.launch import Container
from envprobe.launch.containers import resources
from envprobe.launch.containers.images import image_named
from envprobe.launch.env_files import variables_in
from envprobe.launch.following import Found, follow, shown_variables
from envprobe.launch.formats.documents import Part
from envprobe.launch.setting import Setting
from envprobe.launch.words import NAME, known, reference, substituted

_INTERPOLATION = rf"\$\$|\$({NAME})|\$\{{({NAME})(?:(:?[-+?])((?:[^{{}}]|\{{[^{{}}]*\}})*))?\}}"


def found_in_compose(document: Part, path: str, local: bool) -> Iterator[Found]:
    project = Setting(local, directory=os.path.dirname(path))
    for name, value in (variables_in(".env", project) or {}).items():
        if project.variable(name) is None:
            project = project.with_variables({name: _interpolated(value, project)})
    services = document["services"].members
    for name, service in services.items():
        base = services.get(service["extends"].text or service["extends"]["service"].text, Part())
        members = service.members if service["extends"]["file"] else {**base.members, **service.members}
        origin = f"{path}:{(service['command'] or service['entrypoint'] or service).line}"
        yield from _Service(members, project).found(name, origin)


def _interpolated(text: str, project: Setting) -> str:
    """Not the shell's expansion: here `$(…)`, backslashes and quotes are plain text."""

    def expanded(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        operator = match[3] or ""
        if name is None:
            return "$"
        value = project.env[name] or "" if name in project.env else project.variable(name)
        is_set = bool(value) or (value is not None and not operator.startswith(":"))
        if operator.endswith("+" if is_set else "-"):
            return _interpolated(match[4], project)
        if operator.endswith("+"):
            return ""
        return reference(name) if value is None else substituted(name, value)

    return re.sub(_INTERPOLATION, expanded, text)


class _Service:
    def __init__(self, members: dict[str, Part], project: Setting) -> None:
        self.members, self.project = members, project

    def __getitem__(self, key: str) -> Part:
        return self.members.get(key, Part())

    def found(self, name: str, origin: str) -> list[Found]:
        command = self._words(self["command"], origin)
        image = image_named(self._text(self["image"]) or name, command)
        entrypoint = self._words(self["entrypoint"], origin) if self["entrypoint"] else image.entrypoint
        env_files = [
            variables_in(self._text(file) or self._text(file["path"]), self.project)
            for file in self["env_file"].items or [self["env_file"]]
            if file
        ]
        env = self._variables(env_files)
        ports = [
            self._text(port) or f"{self._text(port['published'])}:{self._text(port['target'])}"
            for port in self["ports"].items
        ]
        setting = Setting(
            self.project.local,
            origin,
            name,
            env,
            inherits_env=False,
            knows_env=None not in env_files,
            directory=known(self._text(self["working_dir"])) or image.directory,
            # An image that the file builds is whatever its Dockerfile makes it, whatever it is then called.
            container=self._container(image.name, {} if self["build"] else image.packages, env),
            published_ports=None if self._text(self["network_mode"]) == "host" else resources.published(ports),
        )
        return follow([*shown_variables(setting), *entrypoint, *command], setting)

    def _text(self, part: Part) -> str:
        return _interpolated(part.text, self.project)

    def _texts(self, part: Part) -> list[str]:
        return [self._text(item) for item in part.items]

    def _words(self, part: Part, origin: str) -> list[str]:
        try:
            return self._texts(part) or shlex.split(self._text(part).replace("\\\n", " "))
        except ValueError as error:
            raise InputError(f"{origin}: the command cannot be split into words: {str(error).lower()}") from error

    def _variables(self, env_files: list[dict[str, str] | None]) -> dict[str, str | Absent]:
        env: dict[str, str | Absent] = {}
        for variables in filter(None, env_files):
            env.update({name: _interpolated(value, self.project) for name, value in variables.items()})
        listed = [entry.partition("=") for entry in self._texts(self["environment"])]
        mapped = [(name, "=" if part else "", self._text(part)) for name, part in self["environment"].members.items()]
        for name, equals, value in listed + mapped:
            if re.fullmatch(NAME, name):
                env[name] = value if equals else _interpolated(f"${name}", self.project)
        return env

    def _container(self, image: str, packages: dict[str, str], env: dict[str, str | Absent]) -> Container:
        volumes = [
            resources.source_and_target(self._text(volume))
            if volume.text
            else (self._text(volume["source"]), self._text(volume["target"]))
            for volume in self["volumes"].items
        ]
        volumes += [("", self._text(tmpfs).partition(":")[0]) for tmpfs in self["tmpfs"].items or [self["tmpfs"]]]
        memory = self["deploy"]["resources"]["limits"]["memory"] or self["mem_limit"]
        memlock = self["ulimits"]["memlock"]
        return resources.with_shm(
            Container(
                image,
                packages,
                self._gpus(env),
                ram_limit_bytes=resources.docker_bytes(self._text(memory)),
                memlock_bytes=resources.limit_bytes(self._text(memlock["soft"] or memlock)),
                mounts=resources.bind_mounts(volumes, self.project),
            ),
            self._text(self["ipc"]),
            self._text(self["shm_size"]),
            volumes,
        )

    def _gpus(self, env: dict[str, str | Absent]) -> resources.Gpus:
        if self["gpus"].text:
            return resources.gpus_requested(self._text(self["gpus"]))
        devices = self._texts(self["devices"])
        for request in self["gpus"].items + self["deploy"]["resources"]["reservations"]["devices"].items:
            ids = ",".join(self._texts(request["device_ids"]))
            if self._text(request["driver"]) == "cdi":
                devices += ids.split(",")
            else:
                count = self._text(request["count"]) or "all"
                return resources.gpus_listed(ids.split(",")) if ids else resources.gpus_requested(count)
        # Either may bring GPUs that this file does not show.
        devices += [key for key in ("privileged", "extends") if self[key]]
        return resources.gpus_without_request(devices, self._text(self["runtime"]), env, self.project.local)

"""From a command that was found to the finished Launch: its secrets masked, its model, files and interpreter named."""

from envprobe.facts.host import Absent
from envprobe.facts.launch import Launch
from envprobe.launch.engine_inputs import NamedInputs, read_inputs
from envprobe.launch.following import Found
from envprobe.launch.interpreter import environment_of, interpreter_of
from envprobe.launch.masking import masked_variable, masked_words, secret_values
from envprobe.launch.named_files import NamedFiles
from envprobe.launch.ports import busy_ports
from envprobe.launch.setting import Setting
from envprobe.launch.words import is_known, known, spelled, without_lost_quotes


def assemble(found: Found) -> Launch:
    start = found.entry_point
    setting = found.setting
    words = safe_words(found)
    secrets = secret_values(found.words, words)
    arguments = words[found.arguments_at :]
    files = NamedFiles(setting)
    named = read_inputs(start.engine, start.entry, arguments, files) if start else NamedInputs()
    interpreter = interpreter_of(found.program, setting)
    names_environment = "/" in found.program or not (setting.path_is_certain and is_known(found.program))
    names_environment = names_environment and not setting.container
    return Launch(
        words=tuple(word if is_known(word) else spelled(word) for word in words),
        engine=start.engine if start else None,
        entry=start.entry if start else None,
        arguments_at=found.arguments_at,
        unresolved=frozenset(spelled(word) for word in words if not is_known(word)),
        env={name: None if value in secrets else _recorded(name, value) for name, value in setting.env.items()},
        inherits_env=setting.inherits_env,
        knows_env=setting.knows_env,
        name=setting.name,
        origin=setting.origin,
        directory=setting.directory,
        interpreter=interpreter,
        knows_interpreter=bool(interpreter)
        or not (setting.changes_packages or (setting.local and start and names_environment)),
        model=known(named.model),
        model_path_absent=_is_absent(named.model, setting),
        revision=known(named.revision),
        files=files.contents,
        paths=files.exists,
        busy_ports=busy_ports(setting, named.address),
        container=setting.container,
        granted_gpus=setting.granted_gpus,
        nodes=named.nodes or setting.nodes,
        environment=None if setting.local or setting.container else environment_of(found.program, setting),
        memlock_bytes=setting.memlock_bytes,
        open_files=setting.open_files,
        flaws=setting.flaws,
    )


def safe_words(found: Found) -> list[str]:
    """One for each of its words."""
    engine = found.entry_point.engine if found.entry_point else None
    return [without_lost_quotes(word) for word in masked_words(found.words, engine)]


def _is_absent(path: str | None, setting: Setting) -> bool:
    files = NamedFiles(setting)
    files.look_for(path)
    return False in files.exists.values()


def _recorded(name: str, value: str | Absent) -> str | Absent | None:
    if value is False:
        return False
    masked = without_lost_quotes(masked_variable(name, value))
    return masked if is_known(masked) else None

"""Options that several commands share, and that reach a command as one argument."""

import functools
import inspect
from collections.abc import Callable, Iterable

Command = Callable[..., None]


def with_group(
    command: Command, name: str, group: Iterable[inspect.Parameter], combine: Callable[..., object]
) -> Command:
    """The command with the group's options in place of its argument `name`, which gets them combined."""
    signature, shared = inspect.signature(command, eval_str=True), list(group)
    own = [parameter for parameter in signature.parameters.values() if parameter.name != name]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own + shared]

    @functools.wraps(command)
    def with_options(**arguments: object) -> None:
        given = {parameter.name: arguments.pop(parameter.name, None) for parameter in shared}
        command(**arguments, **{name: combine(**given)})

    with_options.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options

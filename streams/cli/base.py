"""What the commands share: settings as options, logging, and errors in one line."""

import inspect
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from streams import settings
from streams.core.errors import FlipstreamError, SettingError

KAFKA = ("broker", "app_id", "input_topic", "output_topic")
LIVE = (*KAFKA, "url", "token_file")
"""For a command that talks to a running flipstream, through Kafka or over HTTP."""

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="flipstream", prog_name="flipstream")
def main() -> None:
    """Know, live, how biased every coin in a fleet is.

    \b
    Example:
      flipstream check 7 3
    """


def command(
    *names: str, group: click.Group = main, **attributes: Any
) -> Callable[[Callable[..., Any]], click.Command]:
    """Declare a command that takes these settings. Its first argument is the Settings."""

    def declare(function: Callable[..., Any]) -> click.Command:
        def run(config: Path | None, **arguments: Any) -> None:
            options = {name: arguments.pop(name) for name in names}
            _set_up_logging()
            try:
                function(settings.load(options, os.environ, config), **arguments)
            except FlipstreamError as error:
                failure = click.ClickException(str(error))
                failure.exit_code = 2 if isinstance(error, SettingError) else 1
                raise failure from None

        declared = group.command(help=inspect.getdoc(function), **attributes)(function)
        declared.callback = run
        declared.params += [*map(_option, names), _CONFIG]
        return declared

    return declare


_CONFIG = click.Option(
    ["--config"],
    type=Path,
    metavar="FILE",
    envvar="FLIPSTREAM_CONFIG",
    help="A TOML file of settings. Options win over FLIPSTREAM_* variables, and those over it.",
)


def _option(name: str) -> click.Option:
    option, default = settings.OPTIONS[name], getattr(settings.Settings, name)
    return click.Option(
        [settings.option_name(name)],
        metavar=option.metavar,
        nargs=len(option.metavar.split()),
        multiple=option.repeats,
        help=option.help if default in (None, ()) else f"{option.help}  [default: {default}]",
    )


def _set_up_logging() -> None:
    form = "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(stream=sys.stderr, format=form, datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("streams").setLevel(logging.INFO)
    # Their failures reach us as exceptions, and are then reported once, with a remedy.
    level = logging.INFO if os.environ.get("FLIPSTREAM_DEBUG") else logging.CRITICAL
    for library in ("aiokafka", "faust", "mode", "asyncio"):
        logging.getLogger(library).setLevel(level)

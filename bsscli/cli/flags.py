"""Flags shared by several commands. The separation flags are generated from the option declarations."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar

import click

from bsscli.config.option_types import Boolean, OptionType
from bsscli.config.options import DECLARATIONS, Options, format_flag
from bsscli.io.audio_formats import AUDIO_SUFFIXES, DEFAULT_FORMAT, FORMATS
lazy from bsscli.methods import registry

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(path_type=Path, readable=False)
"""An unreadable path is an input error (exit status 1), not a usage error (2), so click does not check it."""
FILE = click.Path(path_type=Path, dir_okay=False, readable=False)
DIRECTORY = click.Path(path_type=Path, file_okay=False)

inputs_argument = click.argument("input_paths", metavar="INPUT...", nargs=-1, required=True, type=PATH)
jobs_option = click.option(
    "-j",
    "--jobs",
    "max_workers",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="Files to process in parallel. By default, enough to use all cores.",
)
format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    default=DEFAULT_FORMAT,
    show_default=True,
    help="WAV with this sample format, or 24-bit FLAC.",
)
quiet_option = click.option("-q", "--quiet", is_flag=True, help="Do not show progress.")


def reference_option(help: str, required: bool = False) -> Decorator:
    return click.option(
        "-r", "--reference", "reference_paths", multiple=True, required=required, type=PATH, metavar="FILE", help=help
    )


def typed_option(flag: str, option_type: OptionType, metavar: str, help: str, default: object = None) -> Decorator:
    """Declare a command-specific flag that is parsed and validated in the same way as the separation options."""

    def parse_value(text: Any) -> Any:
        try:
            return option_type.parse(text)
        except TypeError, ValueError:
            raise click.UsageError(f"{flag} must be {option_type.expected}, not {text!r}.") from None

    return click.option(
        flag, type=parse_value, metavar=metavar, help=help, default=default, show_default=default is not None
    )


def drop_unset_values(option_values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in option_values.items() if value is not None}


def parse_given_options(option_values: dict[str, Any]) -> dict[str, Any]:
    """Return the options that were given, in canonical form, so that a file is read once for all recordings."""
    options = Options(**option_values)
    return {name: getattr(options, name) for name in drop_unset_values(option_values)}


def check_output_path(flag: str, path: Path | None, protected_paths: Collection[Path] = ()) -> None:
    """Reject a `path` that has an audio suffix or is protected, so that `--html talk.wav` cannot overwrite audio."""
    if path and (path.suffix.lower() in AUDIO_SUFFIXES or path.resolve() in map(Path.resolve, protected_paths)):
        raise click.UsageError(f"{flag} names an output file, and would replace {str(path)!r}. Choose another path.")


def complete_method_name(context: click.Context, parameter: click.Parameter, prefix: str) -> list[str]:
    return [name for name in ("auto", *registry.METHODS) if name.startswith(prefix.lower())]


class SeparationCommand(click.Command):
    """A command whose help lists the flags in sections, with the methods' options last."""

    leading_sections: ClassVar[Mapping[str, str]] = {}
    """The space-separated long flags under each heading. Other flags follow, in sections by their kind."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = {max(param.opts, key=len): param for param in self.get_params(ctx) if isinstance(param, click.Option)}
        sections = {
            heading: [options.pop(flag) for flag in long_flags.split()]
            for heading, long_flags in self.leading_sections.items()
        }
        command_heading, general_heading = "Options", "Separation"
        method_heading = "Method-specific options (`bss methods NAME` shows their defaults)"
        sections |= {command_heading: [], general_heading: [], method_heading: []}
        for option in options.values():
            if declaration := DECLARATIONS.get(option.name or ""):
                sections[method_heading if declaration.per_method else general_heading].append(option)
            else:
                sections[command_heading].append(option)
        for heading, section_options in sections.items():
            if help_records := [record for option in section_options if (record := option.get_help_record(ctx))]:
                with formatter.section(heading):
                    formatter.write_dl(help_records, col_max=24)


def separation_options(exclude: Collection[str] = (), **flag_overrides: str) -> Decorator:
    """Add a flag for each field of Options. An omitted flag is passed as None, which Options reads as its default."""

    def add_options(command: Callable[..., Any]) -> Callable[..., Any]:
        for name in reversed(DECLARATIONS):
            if name not in exclude:
                command = _build_click_option(name, flag_overrides.get(name, format_flag(name)))(command)
        return command

    return add_options


def _build_click_option(name: str, long_flag: str) -> Decorator:
    declaration, default = DECLARATIONS[name], getattr(Options, name)
    short_flags = [declaration.short] if declaration.short else []
    if isinstance(declaration.type, Boolean):
        help = declaration.help + "  [default: on]" * bool(default)
        return click.option(*short_flags, f"{long_flag}/{format_flag('no_' + name)}", name, default=None, help=help)
    return click.option(
        *short_flags,
        long_flag,
        name,
        metavar=declaration.metavar,
        help=declaration.help + f"  [default: {default}]" * (default is not None),
        shell_complete=complete_method_name if name == "method" else None,
    )

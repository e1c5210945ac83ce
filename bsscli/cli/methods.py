"""`bss methods`"""

import click

from bsscli.cli import flags, terminal
from bsscli.config.options import DECLARATIONS, format_flag
lazy from bsscli.methods import registry


@click.command()
@click.argument("name", required=False, shell_complete=flags.complete_method_name)
def methods(name: str | None) -> None:
    """List the methods, or show one's options and paper."""
    if name is None:
        rows = [[method.name, method.summary] for method in registry.METHODS.values()]
        terminal.print_table([["Method", "Purpose"], ["auto", registry.AUTO_SUMMARY], *rows], text_column_count=2)
        click.echo("\n`bss methods NAME` shows a method's options and paper.")
        return
    if name.lower() == "auto":
        click.echo(f"auto: {registry.AUTO_SUMMARY}")
        return

    method = registry.get_method(name.lower())
    click.echo(f"{method.name}: {method.summary}\n\nPaper: {method.paper}")
    rows = [
        [
            format_flag(option),
            _format_default(default),
            _format_default(method.plain_defaults.get(option, default)),
            ", ".join(method.choices.get(option, ())) or DECLARATIONS[option].help,
        ]
        for option, default in method.defaults.items()
    ]
    if rows:
        click.echo()
        terminal.print_table([["Option", "Default", "With --plain", "Values"], *rows], text_column_count=4)


def _format_default(default: object) -> str:
    return "-" if default is None else str(default)

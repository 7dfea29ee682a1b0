"""Lines that the command line itself prints."""

import click


def printable(text: str) -> str:
    """One line in which nothing from a file or its name can act on the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def tell(message: str) -> None:
    click.echo(f"mldiff: {printable(message)}", err=True)

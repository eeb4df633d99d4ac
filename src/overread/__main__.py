"""`python -m overread`."""

from overread.cli.main import app

app(prog_name="overread")

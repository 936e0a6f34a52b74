"""`clfarm token`."""

from typing import Annotated, Any

import typer

from clfarm.binaries.server.token import SCOPES
from clfarm.errors import InputError
from clfarm.units import parse_seconds
from clfarm_cli.commands import arguments
from clfarm_cli.views.output import local_time, note, print_json, print_result, print_table
from clfarm_farm.backend import tokens
from clfarm_farm.backend.tokens import TokenRecord, Tokens, check_token_name
from clfarm_workers.local.connect import connect

app = typer.Typer()
token = typer.Typer(no_args_is_help=True, help="Create, list or revoke the server's tokens.")
app.add_typer(token, name="token")

_LONGEST_SECONDS = 36525 * 86400

Name = Annotated[str, typer.Argument(metavar="NAME", help="The token's name, such as lab-cluster.")]


@token.command()
def create(
    name: Name,
    scope: Annotated[
        str,
        typer.Option(
            metavar="fetch|read|submit",
            help="What the token allows. fetch: download binaries. read: also see logs, status"
            " and web pages. submit: also request builds.",
        ),
    ],
    expires: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="Expire the token after this long, such as 12h or 90d. Default: never.",
        ),
    ] = None,
    rate: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=1,
            max=10**6,
            help="The most requests that the token may make per second.",
        ),
    ] = tokens.DEFAULT_RATE,
    jobs: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=1,
            max=10**7,
            help="The most builds that the token may have queued or running.",
        ),
    ] = tokens.DEFAULT_JOBS,
    as_json: arguments.JsonFlag = False,
) -> None:
    """Create a token and print it.

    The token cannot be shown again. Its users set it as CLFARM_TOKEN.
    """
    check_token_name(name)
    if not (chosen := next((one for one in SCOPES if one == scope.lower()), None)):
        raise InputError(f"{scope!r} is not a scope", f"choose one of {', '.join(SCOPES)}")
    lasts = None if expires is None else parse_seconds(expires)
    if lasts is not None and not 0 < lasts < _LONGEST_SECONDS:
        raise InputError(
            f"--expires {expires} is out of range", "give a duration from 1s to 100 years"
        )
    made = Tokens(connect()).create(name, chosen, lasts, rate, jobs)
    print_result(as_json, {"name": name, "scope": chosen, "token": made.text}, made.text)
    note("Keep the token secret, and set it as CLFARM_TOKEN. It cannot be shown again.")


@token.command("list")
def list_(as_json: arguments.JsonFlag = False) -> None:
    """List the tokens, with their scopes and limits."""
    farm = connect()
    records, now = Tokens(farm).all(), farm.now()
    if as_json:
        print_json({"tokens": [_document(record, now) for record in records]})
    elif records:
        header = ("name", "scope", "created", "expires", "requests a second", "jobs")
        print_table(header, (_cells(record, now) for record in records))
    else:
        note("The farm has no token. Make one with clfarm token create.")


@token.command()
def revoke(name: Name, as_json: arguments.JsonFlag = False) -> None:
    """Revoke a token. Every server refuses it at once."""
    check_token_name(name)
    Tokens(connect()).revoke(name)
    print_result(as_json, {"revoked": name}, f"Revoked {name}.")


def _document(record: TokenRecord, now: float) -> dict[str, Any]:
    shown = ("name", "scope", "created", "expires", "rate", "jobs")
    return {name: getattr(record, name) for name in shown} | {"expired": record.expired(now)}


def _cells(record: TokenRecord, now: float) -> list[str]:
    ends = "never" if record.expires is None else local_time(record.expires)
    return [
        *(record.name, record.scope, local_time(record.created)),
        f"{ends} (expired)" if record.expired(now) else ends,
        f"{record.rate:,}",
        f"{record.jobs:,}" if record.scope == "submit" else "-",
    ]

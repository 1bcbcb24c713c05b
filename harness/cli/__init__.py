"""The `harness` command. Each command imports what it needs only when it runs."""

import gc
import os
import sys
from typing import Any

import click

from harness.cli import declarative, history, oracle, repository, scenarios
from harness.system.warmup import collect_less_often


class _Harness(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        collect_less_often()
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # The verdict may not have been reached yet, so this must not read as a pass.
            os._exit(141)
        except KeyboardInterrupt:
            sys.exit(130)
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception as error:
            from harness.cli.output import give_up

            sys.exit(give_up(error))
        finally:
            # Or the interpreter would walk every object once more as it exits.
            gc.freeze()


@click.group(cls=_Harness, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="scenario-harness")
def main() -> None:
    """End-to-end tests for systems that run on Docker Compose.

    Exit codes: 0 passed, 1 failed, 2 refused, 3 could not run or judge.
    """


for module in (scenarios, oracle, declarative, repository, history):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            main.add_command(command)

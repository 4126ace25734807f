"""The session's model provider is no longer in Codex's settings.

Codex then neither lists nor loads it. Put the provider back in `config.toml`, or let the fix hand the session to the
default provider, in the rollout and in Codex's database. If you name providers only on the command line, turn this off.
"""

from collections.abc import Iterator

from riffd.agents.codex.configuration import is_built_in, providers_of
from riffd.agents.codex.home_context import HomeContext
from riffd.agents.codex.thread_settings import change_settings
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity


def find(context: HomeContext) -> Iterator[Finding]:
    if (provider := context.header.model_provider) is None or is_built_in(provider):
        return
    if (providers := providers_of(context.home)) is None or provider in providers or providers.default not in providers:
        return
    if context.row is not None and context.row.model_provider in providers:
        return  # The session has since been resumed with another provider.
    names = ("model_provider", "model_provider_id")
    splices = change_settings(context.source, names, lambda each: None if each in providers else providers.default)
    fix = Fix(f"use the provider {providers.default!a} instead", tuple(splices), Risk.OTHER_PROVIDER)
    yield Finding(provider, 1, f"Its provider {provider[:64]!a} is not in Codex's settings.", fix)


RULE = Rule(
    "codex-unknown-provider",
    920,
    find,
    (Severity.BLOCKS_RESUME,),
    "Switch to the default provider, in the rollout and in Codex's database",
    (Risk.OTHER_PROVIDER,),
    checks_external_state=True,
)

"""Execution providers, of which there is one."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from .._errors import ArgumentError

CPU = "CPUExecutionProvider"

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]
ProviderOptions = Sequence[Mapping[str, Any]]


def get_available_providers() -> list[str]:
    return [CPU]


def get_all_providers() -> list[str]:
    return [CPU]


def get_device() -> str:
    return "CPU"


def check_providers(providers: Providers | None) -> None:
    """A list is in order of preference, so it is met if the CPU is anywhere in it."""
    names = [provider if isinstance(provider, str) else provider[0] for provider in providers or [CPU]]
    if CPU not in names:
        raise ArgumentError(f"enco.onnxruntime has only {CPU}, and none of {names}")
    if passed_over := names[: names.index(CPU)]:
        warnings.warn(f"enco.onnxruntime uses {CPU}, since it has none of {passed_over}", stacklevel=3)


def check_device(device_type: str) -> None:
    if device_type != "cpu":
        raise NotImplementedError(f"enco.onnxruntime has tensors only on 'cpu', not on {device_type!r}")

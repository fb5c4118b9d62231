"""The exceptions. A file that cannot be read or written raises `OSError` instead."""


class Error(Exception):
    """The base of enco's own exceptions."""

    __module__ = "enco"


class ModelError(Error):
    """The file is no model, is damaged or uses what enco lacks, or one of its nodes cannot run."""

    __module__ = "enco"


class ArgumentError(Error, ValueError):
    """An array, a name, a shape or an option does not suit the model."""

    __module__ = "enco"


class CompileError(Error):
    """A library cannot be made."""

    __module__ = "enco"


class StoppedError(Error):
    """The deadline passed, or the run was cancelled."""

    __module__ = "enco"

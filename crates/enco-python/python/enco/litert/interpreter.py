"""The place that programs import from. It is loaded again under LiteRT's names, so it defines nothing."""

from enco.litert import Interpreter, OpResolverType, SignatureRunner, load_delegate

__all__ = ["Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]

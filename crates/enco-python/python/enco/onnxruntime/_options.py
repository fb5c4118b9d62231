"""The options of a session and of a run. Those that only tune ONNX Runtime are kept, and have no effect."""

from dataclasses import dataclass, field
from enum import IntEnum

from .. import _native
from .._errors import StoppedError

# The beginnings of the keys that change no result.
TUNING_KEYS = (
    "disable_synchronize_execution_providers",
    "memory.",
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.inter_op",
    "session.intra_op",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
)


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def tuning_key(key: str) -> str:
    if not key.startswith(TUNING_KEYS):
        raise NotImplementedError(f"enco.onnxruntime lacks the configuration entry {key!r}")
    return key


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    intra_op_num_threads: int = 0
    """The most threads that one run uses, or 0 for one on each core."""
    enable_profiling: bool = False
    """A session refuses it."""
    optimized_model_filepath: str = ""
    """A session refuses it."""
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    profile_file_prefix: str = "onnxruntime_profile_"
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[tuning_key(key)] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"there is no configuration entry {key!r}")
        return self._entries[key]


@dataclass(slots=True, kw_only=True)
class RunOptions:
    only_execute_path_to_fetches: bool = False
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _terminate: bool = field(default=False, init=False)
    _running: set[_native.Session] = field(default_factory=set, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """While it is true, runs with these options fail. Setting it stops those in progress."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = value
        while value:
            try:
                self._running.pop().cancel()
            except KeyError:
                return

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[tuning_key(key)] = value

    def get_run_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"there is no configuration entry {key!r}")
        return self._entries[key]

    def _enter(self, session: _native.Session) -> None:
        # This adds before it looks and the setter does the reverse, so one sees the other.
        self._running.add(session)
        if self._terminate:
            self._running.discard(session)
            raise StoppedError("the run did not start, since `terminate` is set")

    def _leave(self, session: _native.Session) -> bool:
        """Whether no cancellation is on its way to the session, where it would stop the next run."""
        try:
            self._running.remove(session)
        except KeyError:
            return False
        return True

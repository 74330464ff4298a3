"""The Ray runner. It schedules the Rust stages' tasks, and knows nothing of what they do."""

from collections.abc import Generator, Sequence
from typing import Any

import ray
from ray.exceptions import RayError

from .. import _cuda, _native
from ..errors import BuildError, ClusterError, InputError
from .failures import explain
from .gang import run_in_gang

# How often a task runs again after its worker, its node or the storage failed.
RETRIES = 5

Results = Generator[tuple[int, str], None, None]


def _run_task(task: str, threads: int | None) -> str | InputError:
    _cuda.load_libraries()
    try:
        return _native.run_task(task, threads)
    except InputError as error:
        # Returned and not raised, so that Ray doesn't try it again.
        return error


def _probe_gpu() -> str | InputError:
    _cuda.load_libraries()
    try:
        return _native.gpu_name()
    except InputError as error:
        return error


class RayRunner:
    def __init__(self, cpus: int | None) -> None:
        self._cpus = cpus
        self._on_gpus = False
        retries: dict[str, Any] = {"max_retries": RETRIES, "retry_exceptions": [BuildError]}
        self._task = ray.remote(**retries)(_run_task)
        # A process keeps the GPU that it first used, so each task gets a new one.
        self._gpu_task = ray.remote(**retries, max_calls=1)(_run_task)

    def _slots(self, resource: str) -> list[int]:
        """How much of a resource each node that has any has."""
        amounts = [int(node["Resources"].get(resource, 0)) for node in ray.nodes() if node["Alive"]]
        return [amount for amount in amounts if amount > 0]

    def _hint_workers(self) -> int:
        workers = sum(self._slots("GPU" if self._on_gpus else "CPU"))
        return max(1, workers if self._on_gpus else min(workers, self._cpus or workers))

    def hint_pool(self, device: str) -> tuple[int, str | None, str | None]:
        """The number of hint workers, the model of their GPUs, and a note for the user."""
        gpu: str | InputError = InputError("the Ray cluster has no GPU")
        has_gpus = device != "cpu" and bool(self._slots("GPU"))
        if has_gpus:
            try:
                gpu = ray.get(ray.remote(num_gpus=1, num_cpus=0)(_probe_gpu).remote())
            except RayError as error:
                raise explain(error, "hint") from None
        if isinstance(gpu, str):
            self._on_gpus = True
            return self._hint_workers(), gpu, None
        if device == "cuda":
            raise InputError(f"--device cuda can't be met: {gpu}\n  help: use --device cpu or auto")
        return self._hint_workers(), None, f"using CPUs, since {gpu}" if has_gpus else None

    def _resources(self, stage: str, memory: int, on_a_node: int | None) -> tuple[dict[str, Any], int | None]:
        """What one task asks Ray for, and its threads. Taking more CPUs is what keeps a node within --memory."""
        if stage == "hint" and self._on_gpus:
            return {"num_gpus": 1, "num_cpus": 0}, None
        node = min(self._slots("CPU"), default=1)
        cpus = -(-node // on_a_node) if on_a_node else 1
        # No node could run a task that asked for more.
        memory = min([memory, *self._slots("memory")])
        return {"num_cpus": cpus, "memory": memory}, self._cpus if stage == "check" else min(cpus, self._cpus or cpus)

    def run(self, stage: str, tasks: Sequence[str], memory: int, on_a_node: int | None) -> Results:
        resources, threads = self._resources(stage, memory, on_a_node)
        remote = (self._gpu_task if "num_gpus" in resources else self._task).options(name=f"sotto {stage}", **resources)
        # Beyond the slots, a queue that keeps workers busy and lets an autoscaler see the demand.
        window = (self._cpus or 1024) if "num_gpus" not in resources else len(tasks)
        if self._cpus and self._cpus >= sum(self._slots("CPU")):
            window *= 2
        waiting = iter(enumerate(tasks))
        running: dict[ray.ObjectRef[Any], int] = {}
        errors: dict[int, BuildError] = {}
        try:
            while True:
                while not errors and len(running) < window and (task := next(waiting, None)):
                    running[remote.remote(task[1], threads)] = task[0]
                if not running:
                    break
                [finished], _ = ray.wait(list(running))
                index = running.pop(finished)
                try:
                    output = ray.get(finished)
                except RayError as error:
                    output = explain(error, stage)
                if isinstance(output, str):
                    yield index, output
                else:
                    # Earlier tasks go on, so that the error reported is always that of the first bad row.
                    errors[index] = output
                    _cancel([later for later, number in running.items() if number > index])
        except RayError as error:
            raise explain(error, stage) from None
        except GeneratorExit:
            _cancel(list(running))
            ray.wait(list(running), num_returns=len(running), timeout=60)
            raise
        if errors:
            raise errors[min(errors)]

    def run_split(self, stage: str, tasks: Sequence[str], memory: int, on_a_node: int | None) -> Results:
        for index, task in enumerate(tasks):
            for attempts_left in reversed(range(RETRIES)):
                # Counted again for each gang, since the last may have ended with the loss of a node.
                resources, threads = self._resources(stage, memory, on_a_node)
                ranks = self._hint_workers()
                if not self._on_gpus:
                    ranks = max(1, min(ranks, sum(cpus // resources["num_cpus"] for cpus in self._slots("CPU"))))
                try:
                    yield index, run_in_gang(task, ranks, resources, threads)
                    break
                except ClusterError:
                    if not attempts_left:
                        raise


def _cancel(tasks: list["ray.ObjectRef[Any]"]) -> None:
    for task in tasks:
        ray.cancel(task)

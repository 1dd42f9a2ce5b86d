"""One task, as a worker runs it."""

from collections.abc import Callable
from typing import TypeVar

from stainshift.core.errors import SlideError, StainShiftError, one_line
from stainshift.parallel.threads import Stopped, stop_when, take_cores

Result = TypeVar("Result")

# What every task of a run needs, such as its model, by the run's name. It reaches each worker's
# process once. A task whose run is no longer here stops.
SHARED: dict[str, object] = {}


def run_task(
    run: str, cores: int, work: Callable[..., Result], *arguments: object
) -> Result | BaseException:
    """An error is returned, since Dask would also print one that is raised."""
    take_cores(cores)
    stop_when(lambda: run not in SHARED)
    try:
        return work(SHARED[run], *arguments)
    except (StainShiftError, Stopped) as error:
        return error
    except Exception as error:  # Another library's may not survive pickling.
        return unexpected(error)


def unexpected(error: Exception) -> SlideError:
    return SlideError(f"It failed with {type(error).__name__}: {one_line(error)}.")

"""Reading and writing the JSON documents that describe models and results."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, ValidationError

from stainshift.core.errors import StainShiftError, one_line
from stainshift.core.output import atomic_output, retried

MAX_DOCUMENT_BYTES = 16 * 2**20

Document = TypeVar("Document", bound=BaseModel)


def read_document(path: Path, schema: type[Document], error: type[StainShiftError]) -> Document:
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise error(f"{path} is larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MB.")
        return schema.model_validate_json(retried(lambda: path.read_text("utf-8-sig"), 5))
    except OSError as cause:
        raise error(f"{path} cannot be read: {cause.strerror}.") from cause
    except UnicodeDecodeError as cause:
        raise error(f"{path} is not UTF-8 text. Save it as UTF-8.") from cause
    except ValidationError as cause:
        raise error(f"{path} is not valid: {first_problem(cause)}.") from cause


def write_document(
    path: Path, document: BaseModel, overwrite: bool = False, is_progress: bool = False
) -> None:
    with atomic_output(path, overwrite, is_progress) as draft:
        draft.write_text(document.model_dump_json(indent=2) + "\n", encoding="utf-8")


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"]))
    message = one_line(problem["msg"].removeprefix("Value error, "))
    return f"{field}: {message}" if field else message


def up_to_version(latest: int) -> AfterValidator:
    """For a format's field: `version: Annotated[int, up_to_version(2)] = 2`."""

    def known(version: int) -> int:
        if not 1 <= version <= latest:
            raise ValueError(f"format version {version} needs a newer StainShift")
        return version

    return AfterValidator(known)


Version = Annotated[int, up_to_version(1)]

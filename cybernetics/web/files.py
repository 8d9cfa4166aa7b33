from typing import Any

from django.core.files.uploadhandler import FileUploadHandler
from django.http import HttpResponse
from django.utils.http import content_disposition_header

from cybernetics import limits


class WholeNames(FileUploadHandler):
    """Refuses a long file name. Django would cut it short without a word, and two names could become one."""

    def new_file(self, field_name: str, file_name: str, *arguments: Any, **options: Any) -> None:
        if len(file_name.encode()) > limits.FILE_NAME_BYTES:
            raise limits.NameTooLong(file_name)

    def receive_data_chunk(self, raw_data: bytes, start: int) -> bytes:
        return raw_data

    def file_complete(self, file_size: int) -> None:
        return None


def download(name: str, content: bytes) -> HttpResponse:
    """Sends a file under a type that no browser shows, since people and agents wrote the content."""
    disposition = content_disposition_header(True, " ".join(name.split())) or "attachment"
    return HttpResponse(content, "application/octet-stream", headers={"Content-Disposition": disposition})

from django.http import HttpResponse
from django.utils.http import content_disposition_header


def download(name: str, content: bytes) -> HttpResponse:
    """Never with a type that a browser would show, since people and agents wrote the content."""
    disposition = content_disposition_header(True, " ".join(name.split())) or "attachment"
    return HttpResponse(content, "application/octet-stream", headers={"Content-Disposition": disposition})

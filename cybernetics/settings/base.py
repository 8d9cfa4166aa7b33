"""The data directory, the secret key and the server's address."""

from pathlib import Path

import django_stubs_ext
import environ
import platformdirs
from django.http.request import split_domain_port

from cybernetics.home import stored_secret_key
from cybernetics.settings.variables import origin, whole_number

django_stubs_ext.monkeypatch()
env = environ.Env()
PACKAGE = Path(__file__).resolve().parents[1]

HOME = Path(env.str("CYBERNETICS_HOME", "") or platformdirs.user_data_path("cybernetics")).expanduser().resolve()
HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
SECRET_KEY = env.str("CYBERNETICS_SECRET_KEY", "") or stored_secret_key(HOME)
DEBUG = False

# The address that people use, when it is not the one `serve` listens on.
PUBLIC_URL = origin(env.str("CYBERNETICS_URL", ""))
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *env.list("CYBERNETICS_ALLOWED_HOSTS", default=[])]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(split_domain_port(PUBLIC_URL.partition("://")[2])[0])

# Requests a minute for each token; 0 for no limit.
API_RATE = whole_number("CYBERNETICS_API_RATE", 30_000)
METRICS_TOKEN = env.str("CYBERNETICS_METRICS_TOKEN", "").strip()
# What the commands of one sandbox may use together; 0 for no cap.
SANDBOX_MEMORY_MB = whole_number("CYBERNETICS_SANDBOX_MEMORY_MB", 8192)
SANDBOX_PROCESSES = whole_number("CYBERNETICS_SANDBOX_PROCESSES", 4096)
SANDBOX_DISK_MB = whole_number("CYBERNETICS_SANDBOX_DISK_MB", 32_768)
# Room for a goal with every text at its limit, in any script.
DATA_UPLOAD_MAX_MEMORY_SIZE = 4 * 2**20
FILE_UPLOAD_HANDLERS = [
    "cybernetics.web.files.WholeNames",
    "django.core.files.uploadhandler.MemoryFileUploadHandler",
    "django.core.files.uploadhandler.TemporaryFileUploadHandler",
]

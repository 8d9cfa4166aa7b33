"""The data directory, the secret key and the server's address."""

from pathlib import Path

import django_stubs_ext
import environ
import platformdirs

from cybernetics.home import stored_secret_key

django_stubs_ext.monkeypatch()
env = environ.Env()
PACKAGE = Path(__file__).resolve().parents[1]

HOME = Path(env.str("CYBERNETICS_HOME", "") or platformdirs.user_data_path("cybernetics")).expanduser().resolve()
HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
SECRET_KEY = env.str("CYBERNETICS_SECRET_KEY", "") or stored_secret_key(HOME)
DEBUG = False

# The address that people use, when it is not the one `serve` listens on.
PUBLIC_URL = env.str("CYBERNETICS_URL", "").rstrip("/")
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *env.list("CYBERNETICS_ALLOWED_HOSTS", default=[])]

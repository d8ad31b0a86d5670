"""The product's settings, cut off from the developer's own data and keys."""

import atexit
import os
import secrets
import shutil
import tempfile

for _name in [name for name in os.environ if name.startswith(("NACE_", "DREX_"))]:
    del os.environ[_name]
os.environ["NACE_REVIEW_DATA_DIR"] = f"{tempfile.gettempdir()}/nace-test-{secrets.token_hex(6)}"
for _ending in ("", "-agents"):
    atexit.register(shutil.rmtree, os.environ["NACE_REVIEW_DATA_DIR"] + _ending, ignore_errors=True)
os.environ["NACE_REVIEW_SECRET_KEY"] = secrets.token_urlsafe(48)
os.environ["NACE_REVIEW_ENCODER"] = "off"  # A test that wants it takes the `encoder` fixture.
# Playwright's sync API keeps an event loop running on the thread that tests run on.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "true"

from nace_review.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
AXES_ENABLED = False  # It needs a request, which `client.login` does not give.
WHITENOISE_AUTOREFRESH = True  # Or each test client would scan the static folders first.

"""Settings, all from NACE_ variables; docs/settings.md lists them. Starts nothing."""

import os
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured
from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from nace_review.accounts.actor import RESERVED_NAMES
from nace_review.server import datadir
from nace_review.server.postgres import Postgres

env = environ.Env()
env.prefix = "NACE_REVIEW_"


def _path(name: str) -> Path | None:
    value = env.str(name, "")
    return Path(value).expanduser().resolve() if value else None


def _folders(name: str) -> list[Path]:
    """Links are not followed yet, since a deploy may point one at a new release."""
    value = env.str(name, "")
    listed = [value] if os.path.isdir(value) else filter(None, value.split(os.pathsep))
    folders = [Path(os.path.abspath(os.path.expanduser(each))) for each in listed]
    if wrong := [folder for folder in folders if not folder.is_dir()]:
        raise ImproperlyConfigured(f"{env.prefix}{name} is not a folder: {wrong[0]}")
    return folders


def _count(name: str, default: int) -> int:
    value = env.str(name, "").strip() or str(default)
    if not value.isdecimal() or int(value) < 1:
        raise ImproperlyConfigured(f"{env.prefix}{name} must be a whole number above 0: {value!r}")
    return int(value)


def _choice(name: str, *choices: str) -> str:
    """The first choice is the default."""
    value = env.str(name, "").strip().lower() or choices[0]
    if value not in choices:
        raise ImproperlyConfigured(f"{env.prefix}{name} must be one of {', '.join(choices)}")
    return value


def _url(name: str, *schemes: str) -> str:
    value = env.str(name, "").strip()
    if value and not value.startswith(tuple(f"{scheme}://" for scheme in schemes)):
        raise ImproperlyConfigured(f"{env.prefix}{name} must start with {schemes[0]}://")
    return value


def _verified(redis_url: str) -> str:
    """Unless its URL says so, Celery checks no certificate. Every client reads these options."""
    if not redis_url.startswith("rediss://"):
        return redis_url
    address, _, query = redis_url.partition("?")
    options = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true", **dict(parse_qsl(query))}
    # Celery's manual writes CERT_REQUIRED, which redis-py refuses.
    options["ssl_cert_reqs"] = options["ssl_cert_reqs"].lower().removeprefix("cert_")
    if options["ssl_cert_reqs"] not in ("required", "optional", "none"):
        raise ImproperlyConfigured(f"In {env.prefix}REDIS_URL, ssl_cert_reqs is required or none")
    return f"{address}?{urlencode(options)}"


# Where things are

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds templates/ and static/ inside the package; a checkout, beside it.
BASE_DIR = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent
DATA_DIR = _path("DATA_DIR") or datadir.default_data_dir()
AGENTS_DIRS = _folders("AGENTS_DIR")
AGENTS_DIR = next(iter(AGENTS_DIRS), None)  # where confinement is tried out
MCP_SERVERS = _path("MCP_SERVERS")
if MCP_SERVERS and not MCP_SERVERS.is_file():
    raise ImproperlyConfigured(f"NACE_REVIEW_MCP_SERVERS is not a file: {MCP_SERVERS}")
EXAMPLE_MODEL = env.str("EXAMPLE_MODEL", "").strip()
AGENT_SECRETS = env.list("AGENT_SECRETS", default=[])
DATABASE_URL = _url("DATABASE_URL", "postgresql", "postgres")
REDIS_URL = _verified(_url("REDIS_URL", "redis", "rediss"))
EMBEDDED = not DATABASE_URL
if bool(DATABASE_URL) != bool(REDIS_URL):
    raise ImproperlyConfigured(
        "Set both NACE_REVIEW_DATABASE_URL and NACE_REVIEW_REDIS_URL for scaled mode, or neither."
    )

try:
    # libpq's own reading of the URL, so that whatever works with psql works here.
    _database = conninfo_to_dict(DATABASE_URL or Postgres(DATA_DIR).conninfo)
except ProgrammingError:
    raise ImproperlyConfigured(
        "NACE_REVIEW_DATABASE_URL is not a Postgres URL. Percent-encode its password."
    ) from None
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": _database.pop("dbname", ""),
        **{key.upper(): _database.pop(key, "") for key in ("user", "password", "host", "port")},
        "OPTIONS": {"connect_timeout": 5, "prepare_threshold": 5, **_database},
        "CONN_MAX_AGE": None,
        "CONN_HEALTH_CHECKS": True,
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

CHANNEL_LAYERS = {
    "default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}
    if EMBEDDED
    else {
        # The core layer drops idle sockets on redis-py 8.
        "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
        "CONFIG": {"hosts": [REDIS_URL]},
    }
}

# The app

DEBUG = False
ROOT_URLCONF = "nace_review.urls"
ASGI_APPLICATION = "nace_review.asgi.application"
TIME_ZONE = "UTC"
USE_I18N = False

INSTALLED_APPS = [
    "nace_review.server",
    "nace_review.audit",
    "nace_review.accounts",
    "nace_review.agents",
    "nace_review.runs",
    "nace_review.streams",
    "nace_review.ledger",
    "nace_review.front_desk",
    "nace_review.worker",
    "nace_review.inbox",
    "nace_review.notifications",
    "nace_review.reports",
    "nace_review.run_pages",
    "nace_review.policies",
    "nace_review.judging",
    "nace_review.api",
    "nace_review.example",
    "nace_review.accounts.site.RoleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_htmx",
    "ninja",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "nace_review.server.headers.content_security_policy",
    "nace_review.server.refusals.RefusalMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "nace_review.accounts.access.attach_actor",
    "django.contrib.messages.middleware.MessageMiddleware",
    "nace_review.server.resends.ignore_resends",
    "nace_review.server.zones.use_readers_zone",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "axes.middleware.AxesMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "nace_review.accounts.access.actor_context",
            ]
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [BASE_DIR / "static"]
WHITENOISE_USE_FINDERS = True

# The address that people use

PUBLIC_URL = _url("PUBLIC_URL", "https", "http").rstrip("/")
_public = urlsplit(PUBLIC_URL)
if PUBLIC_URL and (not _public.hostname or _public.path):
    raise ImproperlyConfigured("NACE_REVIEW_PUBLIC_URL must be like https://review.example.com")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.list("ALLOWED_HOSTS", default=[])]
if _public.hostname:
    ALLOWED_HOSTS.append(f"[{_public.hostname}]" if ":" in _public.hostname else _public.hostname)
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
CORS_ORIGINS = env.list("CORS_ORIGINS", default=[])
TRUSTED_PROXIES = env.list("TRUSTED_PROXIES", default=["127.0.0.1", "::1"])

SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = _public.scheme == "https"
SECURE_SSL_HOST = _public.netloc or None
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if SECURE_SSL_REDIRECT else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = True
# Putting a domain on the browsers' preload list is for its owner to decide.
SILENCED_SYSTEM_CHECKS = ["security.W021"]

# Who gets in

SECRET_KEY = env.str("SECRET_KEY", "") or datadir.secret_key(DATA_DIR)
SECRET_KEY_SOURCE = (
    f"{env.prefix}SECRET_KEY" if env.str("SECRET_KEY", "") else DATA_DIR / "secret-key"
)
SECRET_KEY_FALLBACKS = env.str("SECRET_KEY_FALLBACKS", "").replace(",", " ").split()
SESSION_COOKIE_NAME = "nace_session"
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = "login"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
# By name and address together, so that a stranger cannot lock a colleague out.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_TEMPLATE = "accounts/locked_out.html"
AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = False

EMAIL_URL = _url("EMAIL_URL", "smtp+tls", "smtp+ssl", "smtp")
if EMAIL_URL:
    globals().update(env.email_url_config(EMAIL_URL))
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = env.str("EMAIL_FROM", "") or f"nace-review@{_public.hostname or 'localhost'}"

SLACK_API_URL = _url("SLACK_API_URL", "https", "http") or "https://slack.com/api/"

OIDC_URL = _url("OIDC_URL", "https", "http")
if OIDC_URL:
    if not find_spec("allauth"):
        raise ImproperlyConfigured('Single sign-on needs the oidc extra: pip install ".[oidc]"')
    INSTALLED_APPS += [
        "allauth",
        "allauth.account",
        "allauth.socialaccount",
        "allauth.socialaccount.providers.openid_connect",
    ]
    MIDDLEWARE.append("allauth.account.middleware.AccountMiddleware")
    SOCIALACCOUNT_ONLY = True
    SOCIALACCOUNT_ADAPTER = "nace_review.accounts.oidc.Adapter"
    _provider = {
        "provider_id": "sso",
        "name": "single sign-on",
        "client_id": env.str("OIDC_CLIENT_ID"),
        "secret": env.str("OIDC_CLIENT_SECRET"),
        # allauth appends the discovery path, and takes the exact issuer from what it finds there.
        "settings": {"server_url": OIDC_URL.rstrip("/"), "oauth_pkce_enabled": True},
    }
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_provider]}}
    # A provider's word about an address never opens an existing account.
    ACCOUNT_UNIQUE_EMAIL = False
    ACCOUNT_EMAIL_VERIFICATION = "none"
    ACCOUNT_USERNAME_BLACKLIST = list(RESERVED_NAMES)

# Watching it

METRICS_TOKEN = env.str("METRICS_TOKEN", "")
_level = _choice("LOG_LEVEL", "info", "debug", "warning", "error").upper()
_format = _choice("LOG_FORMAT", *(("text", "json") if EMBEDDED else ("json", "text")))
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "lines": {
            "()": "nace_review.server.logs.Formatter",
            "as_json": _format == "json",
            "details": _level == "DEBUG",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "lines"}},
    # Below this level, libraries log addresses and payloads.
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "gate": {"level": _level},
        "nace_review": {"level": _level},
        "django": {"handlers": [], "level": "ERROR"},
    },
}

# Limits

RATE_LIMIT = _count("RATE_LIMIT", 120_000)
LEASE_SECONDS = _count("LEASE_SECONDS", 15)
LOAD_WAIT_SECONDS = _count("LOAD_WAIT_SECONDS", 600)
MAX_RUNS = _count("MAX_RUNS", 1000)
MAX_WAITING_IN_PLACE = _count("MAX_WAITING_IN_PLACE", 200)
_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
AGENT_MEMORY_MB = _count("AGENT_MEMORY_MB", _MEMORY // 2 >> 20)
BLOCKED_LOOP_SECONDS = _count("BLOCKED_LOOP_SECONDS", 15)
JUDGE_CONCURRENCY = _count("JUDGE_CONCURRENCY", 8)
RETENTION_DAYS = _count("RETENTION_DAYS", 1) if env.str("RETENTION_DAYS", "").strip() else None
DATA_UPLOAD_MAX_NUMBER_FIELDS = 21_000  # the policy editor has four for each of 5,000 rules
WEB_THREADS = _count("WEB_THREADS", 8)
DATA_UPLOAD_MAX_MEMORY_SIZE = _count("MAX_BODY_MB", 64) * 2**20

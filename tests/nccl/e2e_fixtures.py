"""The fixtures and hooks of tests/e2e, as a plugin: pytest keeps a conftest to its directory."""

from conftest import *  # noqa: F403
from scraping import serve  # noqa: F401
